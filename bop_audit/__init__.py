"""Audit whether every group benefits from a personalized model."""
