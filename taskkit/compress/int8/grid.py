"""The integers that stand for a tensor's values."""

import numpy as np

# Without VNNI, x86 kernels add pairs of products in 16 bits. Weights of 7 bits cannot overflow it.
LARGEST_WEIGHT = 63
LARGEST_ACTIVATION = 255
SMALLEST_STEP = 1e-10


def grid(low: float, high: float) -> tuple[float, int]:
    """Choose the step, and the integer for 0, which padding and ReLU need to be exact."""
    low, high = min(low, 0.0), max(high, 0.0)
    step = float(np.float32(max((high - low) / LARGEST_ACTIVATION, SMALLEST_STEP)))
    return step, round(-low / step)
