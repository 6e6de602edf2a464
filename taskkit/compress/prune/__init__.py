"""Remove whole channels from a trained network."""
