"""Azure and cluster components."""
