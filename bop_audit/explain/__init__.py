"""Facts in, sentences out. Nothing here computes a statistic."""
