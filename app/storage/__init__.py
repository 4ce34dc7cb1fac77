"""The database: its tables, its transactions, and queries that are scoped to a project."""
