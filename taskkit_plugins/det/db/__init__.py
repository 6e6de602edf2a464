"""DB: text detection with differentiable binarisation (Liao et al., 2020)."""
