"""`eval --report` and `--details`: what a model gets wrong, sample by sample."""
