"""Making a model smaller and faster: int8, pruning and distillation."""
