"""Audits of personalized models. The public interfaces are HTTP and the `bop-audit` command."""

__version__ = "0.1.0"
