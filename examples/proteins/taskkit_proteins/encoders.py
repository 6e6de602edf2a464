"""Each maps tokens [batch, length] and their mask [batch, length, 1] to [batch, length, width].

Padding never changes the features of a real residue.
"""

from typing import Annotated

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import Field, PositiveInt

from taskkit import UserError
from taskkit_proteins.transforms import VOCABULARY

Rate = Annotated[float, Field(ge=0, lt=1)]


def _embedding(width: int) -> nn.Embedding:
    return nn.Embedding(len(VOCABULARY), width, weight_attr=nn.initializer.Normal())


class Transformer(nn.Layer):
    """Pre-norm self-attention. Each head's attention fades with distance at a rate of its own
    (ALiBi), and positions are sines, so a model reads chains longer than it trained on."""

    def __init__(
        self,
        width: PositiveInt = 64,
        layers: PositiveInt = 2,
        heads: PositiveInt = 4,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        if width % (2 * heads):
            raise UserError(f"width ({width}) must be a multiple of twice the heads ({heads}).")
        self.width, self.heads = width, heads
        self.embedding = _embedding(width)
        self.blocks = nn.LayerList(
            nn.TransformerEncoderLayer(width, heads, 2 * width, dropout, normalize_before=True)
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        places = paddle.arange(paddle.shape(tokens)[1]).astype("float32").unsqueeze(1)
        angles = places * paddle.logspace(0, -4, self.width // 2)
        x = self.embedding(tokens) + paddle.concat([angles.sin(), angles.cos()], 1)
        slopes = paddle.logspace(-1, -8, self.heads, base=2).reshape([-1, 1, 1])
        padding = (mask - 1).transpose([0, 2, 1]).unsqueeze(1) * 1e9
        bias = padding - slopes * (places - places.T).abs()
        for block in self.blocks:
            x = block(x, bias)
        return self.norm(x)


class LSTM(nn.Layer):
    """Reads in both directions, with `hidden` units in each."""

    def __init__(self, hidden: PositiveInt = 32, layers: PositiveInt = 1) -> None:
        super().__init__()
        self.width = 2 * hidden
        self.embedding = _embedding(hidden)
        self.lstm = nn.LSTM(hidden, hidden, layers, direction="bidirect")

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum([1, 2]).astype("int32")
        return self.lstm(self.embedding(tokens), sequence_length=lengths)[0]


class _Block(nn.Layer):
    def __init__(self, width: int, kernel: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.conv = nn.Conv1D(
            width, width, kernel, padding=dilation * (kernel // 2), dilation=dilation,
            bias_attr=False, data_format="NLC",
        )  # fmt: skip
        self.mix = nn.Linear(width, width, bias_attr=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return x + self.mix(F.relu(self.conv(self.norm(x) * mask)))


class ResNet(nn.Layer):
    """Residual convolutions, one block for each of `dilations`."""

    def __init__(
        self,
        width: PositiveInt = 64,
        kernel: PositiveInt = 5,
        dilations: tuple[PositiveInt, ...] = (1, 2, 4, 1),
    ) -> None:
        super().__init__()
        if kernel % 2 == 0:
            raise UserError(f"kernel ({kernel}) must be odd.")
        self.width = width
        self.embedding = _embedding(width)
        self.blocks = nn.LayerList(_Block(width, kernel, dilation) for dilation in dilations)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        x = self.embedding(tokens)
        mask = mask.expand_as(x)  # once, since broadcasting is slow
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x)
