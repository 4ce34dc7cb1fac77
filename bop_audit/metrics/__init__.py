"""Each metric is declared here, once. The rest of the code asks its entry, never its name."""
