"""Steps that bring other layouts to one row a case, with a column for each model."""
