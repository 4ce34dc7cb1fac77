"""Count rows on a Spark cluster."""
