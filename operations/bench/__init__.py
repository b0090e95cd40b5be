"""Measures an endpoint: finds it, makes a request that suits it, and sends that under load."""
