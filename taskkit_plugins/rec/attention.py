"""What the recognisers' transformers have in common."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from taskkit_plugins.vision import fast

DROPOUT = 0.1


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


def pieces(x: Tensor, count: int) -> list[Tensor]:
    """Equal parts of the last axis. Paddle 3.2's `split` prints a warning about PyTorch."""
    width = x.shape[2] // count
    return [x[:, :, index * width : (index + 1) * width] for index in range(count)]


class SelfAttention(nn.Layer):
    """SVTR's and NRTR's weights differ in what they call the `output` projection."""

    def __init__(self, width: int, heads: int, output: str, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale, self.output = heads, (width // heads) ** -0.5, output
        self.qkv = fast.Linear(width, 3 * width)
        self.dropout = nn.Dropout(dropout)
        self.add_sublayer(output, fast.Linear(width, width))

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        query, key, value = pieces(self.qkv(x), 3)
        mixed = attend(query, key, value, self.heads, self.scale, self.dropout, bias)
        return getattr(self, self.output)(mixed)


def feed_forward(width: int, hidden: int, activation: nn.Layer, dropout: nn.Layer) -> nn.Layer:
    first, second = fast.Linear(width, hidden), fast.Linear(hidden, width)
    return nn.Sequential(("fc1", first), ("act", activation), ("drop", dropout), ("fc2", second))
