"""Training: the loop, and everything that it saves and restores."""
