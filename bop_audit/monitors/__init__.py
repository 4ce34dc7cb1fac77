"""Monitors: a state and a batch go in, and the next state comes out. Nothing here is stored."""
