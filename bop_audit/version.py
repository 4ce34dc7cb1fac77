"""Version numbers, which the library and the service share."""

__version__ = "0.3.0"

# Raise this when cleaning or statistics come to give other figures for the same tally and spec.
# `verify --recompute` then reports an older audit that differs as outdated, and not as edited.
METHOD_VERSION = 3
