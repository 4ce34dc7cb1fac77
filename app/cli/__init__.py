"""The `bop-audit` command."""
