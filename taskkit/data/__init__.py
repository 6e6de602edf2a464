"""From datasets to batches. A batch is a pure function of its position."""
