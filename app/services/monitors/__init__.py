"""Open monitors, count their batches exactly once, and show, close, erase and verify them."""
