"""Signed statements about audits and releases, which outsiders can check."""
