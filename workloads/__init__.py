"""Serving and training components, on one pod builder."""
