"""Version numbers, which the library and the service share."""

__version__ = "0.2.0"

# Raise this when cleaning or statistics come to give other figures for the same tally and spec.
# The old way must stay, behind a test of this number, because stored audits are recomputed by it.
METHOD_VERSION = 3
