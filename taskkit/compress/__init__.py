"""Making a model smaller and faster: int8 and pruning."""
