"""Whether a version may be released: certificates, reviews and the gate."""
