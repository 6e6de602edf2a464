"""The parts of a transformer block that SVTR and NRTR name alike."""

from paddle import Tensor, nn

from taskkit_plugins.rec.attention import attend
from taskkit_plugins.vision import fast

DROPOUT = 0.1


def pieces(x: Tensor, count: int) -> list[Tensor]:
    """Equal parts of the last axis. Paddle 3.2's `split` prints a warning about PyTorch."""
    width = x.shape[2] // count
    return [x[:, :, index * width : (index + 1) * width] for index in range(count)]


class SelfAttention(nn.Layer):
    """The two networks' weights differ in what they call the `output` projection."""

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


def feed_forward(width: int, hidden: int, activation: nn.Layer) -> nn.Layer:
    return nn.Sequential(
        ("fc1", fast.Linear(width, hidden)),
        ("act", activation),
        ("drop", nn.Dropout(DROPOUT)),
        ("fc2", fast.Linear(hidden, width)),
    )
