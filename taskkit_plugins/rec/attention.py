"""What the recognisers' transformers have in common."""

import numpy as np
from paddle import Tensor, nn

from taskkit_plugins.vision import fast

DROPOUT = 0.1


def sinusoids(count: int, width: int, base: float) -> np.ndarray:
    """A row of sines and cosines for each position."""
    angles = np.arange(count)[:, None] / base ** (np.arange(width) // 2 * 2 / width)
    return np.where(np.arange(width) % 2, np.cos(angles), np.sin(angles)).astype(np.float32)


class SelfAttention(nn.Layer):
    """Multi-head self-attention. `output` names its last layer, in which SVTR and NRTR differ."""

    def __init__(self, width: int, heads: int, output: str, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale, self.output = heads, (width // heads) ** -0.5, output
        self.qkv = fast.Linear(width, 3 * width)
        self.dropout = nn.Dropout(dropout)
        self.add_sublayer(output, fast.Linear(width, width))

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        mixed = fast.self_attention(self.qkv(x), self.heads, self.scale, self.dropout, bias)
        return getattr(self, self.output)(mixed)


def feed_forward(width: int, hidden: int, activation: nn.Layer, dropout: nn.Layer) -> nn.Layer:
    first, second = fast.Linear(width, hidden), fast.Linear(hidden, width)
    return nn.Sequential(("fc1", first), ("act", activation), ("drop", dropout), ("fc2", second))
