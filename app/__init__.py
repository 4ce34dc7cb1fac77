"""The service around `bop_audit`. Its public interfaces are HTTP and the `bop-audit` command."""
