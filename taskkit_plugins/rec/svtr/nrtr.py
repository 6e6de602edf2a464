"""NRTR's decoder (Sheng et al., 2019), with PaddleOCR's parameter names. It only ever trains."""

import paddle
from paddle import Tensor, nn

from taskkit_plugins.rec.attention import DROPOUT, SelfAttention, feed_forward, sinusoids
from taskkit_plugins.rec.svtr.inputs import FIRST_CHARACTER, PADDING
from taskkit_plugins.vision import fast

HEAD_WIDTH, _DEPTH, _POSITIONS = 32, 4, 5000


class _CrossAttention(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.heads = width, width // HEAD_WIDTH
        self.q, self.kv = fast.Linear(width, width), fast.Linear(width, 2 * width)
        self.out_proj = fast.Linear(width, width)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        both = self.kv(features)  # sliced, as Paddle 3.2's `split` prints a warning about PyTorch
        key, value = both[:, :, : self.width], both[:, :, self.width :]
        mixed = fast.attention(self.q(x), key, value, self.heads, HEAD_WIDTH**-0.5)
        return self.out_proj(mixed)


class _Block(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.self_attn = SelfAttention(width, width // HEAD_WIDTH, "out_proj", 0)
        self.cross_attn = _CrossAttention(width)
        self.mlp = feed_forward(width, 4 * width, nn.ReLU(), nn.Dropout(DROPOUT))
        self.norm1, self.norm2, self.norm3 = (fast.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor, features: Tensor, bias: Tensor) -> Tensor:
        x = self.norm1(x + self.dropout(self.self_attn(x, bias)))
        x = self.norm2(x + self.dropout(self.cross_attn(x, features)))
        return self.norm3(x + self.dropout(self.mlp(x)))


class Decoder(nn.Layer):
    """Logits for the class that follows each of `ids`, from those up to it and the image."""

    first_character = FIRST_CHARACTER
    class_axes = {"embedding.embedding.weight": 0, "tgt_word_prj.weight": 1}

    def __init__(self, width: int, characters: int) -> None:
        super().__init__()
        classes = FIRST_CHARACTER + characters + 1  # PaddleOCR's weights have one to spare
        self.scale = width**0.5
        start = nn.initializer.Normal(std=1 / self.scale)
        table = nn.Embedding(classes, width, padding_idx=PADDING, weight_attr=start)
        self.embedding = nn.Sequential(("embedding", table))
        self.positional_encoding = nn.Layer()
        positions = sinusoids(_POSITIONS, width, 10000)[:, None]
        self.positional_encoding.register_buffer("pe", paddle.to_tensor(positions))
        self.dropout = nn.Dropout(DROPOUT)
        self.decoder = nn.LayerList(_Block(width) for _ in range(_DEPTH))
        self.tgt_word_prj = fast.Linear(width, classes, start, bias_attr=False)

    def forward(self, features: Tensor, ids: Tensor) -> Tensor:
        length = ids.shape[1]
        x = self.embedding(ids) * self.scale + self.positional_encoding.pe[:length, 0]
        x, look_back = self.dropout(x), paddle.triu(paddle.full([length, length], -1e9), 1)
        for block in self.decoder:
            x = block(x, features, look_back)
        return self.tgt_word_prj(x)
