"""Resolve a tally's groups, classes and missing values, or refuse it."""
