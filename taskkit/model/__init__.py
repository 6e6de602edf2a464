"""Where a model is kept: its card, checkpoints, run folders, and finding and fetching weights."""
