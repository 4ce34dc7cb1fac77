"""From a cleaned tally and a spec to a result."""
