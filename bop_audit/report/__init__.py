"""Renderings of a stored audit for people to read."""
