"""The client of a bop-audit service."""
