"""Open a file of any format, and hand on its rows in batches."""
