"""An anchor-free detector: a decoupled head (Ge et al., 2021) on a path aggregation network (Liu et
al., 2018), with task-aligned assignment (Feng et al., 2021) and distribution focal loss (Li et al.,
2020)."""
