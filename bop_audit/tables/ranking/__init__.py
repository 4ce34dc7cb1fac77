"""Reduce scores to the sums of placements, which are all that AUC needs."""
