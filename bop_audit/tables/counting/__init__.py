"""Reduce batches of rows to a tally. Values keep their spelling."""
