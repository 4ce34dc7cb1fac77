"""Audit the versions in a model registry, and write the answers back."""
