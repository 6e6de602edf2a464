"""What the recognisers' transformers have in common."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    scale: float,
    dropout: nn.Layer,
    bias: Tensor | None = None,
) -> Tensor:
    """Multi-head attention between tensors of [batch, positions, width]."""
    size = query.shape[2] // heads
    query, key, value = (
        x.reshape([0, 0, heads, size]).transpose([0, 2, 1, 3]) for x in (query, key, value)
    )
    scores = paddle.matmul(query, key, transpose_y=True) * scale
    weights = dropout(F.softmax(scores if bias is None else scores + bias))
    return paddle.matmul(weights, value).transpose([0, 2, 1, 3]).flatten(2)


def sinusoids(count: int, width: int, base: float) -> np.ndarray:
    """A row of sines and cosines for each position."""
    angles = np.arange(count)[:, None] / base ** (np.arange(width) // 2 * 2 / width)
    return np.where(np.arange(width) % 2, np.cos(angles), np.sin(angles)).astype(np.float32)
