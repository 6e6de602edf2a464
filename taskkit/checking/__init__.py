"""`taskkit check`: test the data against a config and its model, without training."""
