"""What a running process needs: leases, signals, scratch folders, logs and probes."""
