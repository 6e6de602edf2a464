"""A pre-norm transformer encoder, under the parameter names of PaddleOCR's SRN."""

from paddle import ParamAttr, Tensor, nn

from taskkit_plugins.rec.attention import feed_forward, sinusoids
from taskkit_plugins.vision import fast


def dropout(rate: float) -> nn.Layer:
    """Scales at inference and not in training, which the published weights expect."""
    return nn.Dropout(rate, mode="downscale_in_infer") if rate else nn.Identity()


def position_table(count: int, width: int) -> nn.Embedding:
    """Sines and cosines, which are not trained."""
    table = sinusoids(count, width, count)
    fixed = ParamAttr(initializer=nn.initializer.Assign(table), trainable=False)
    return nn.Embedding(count, width, weight_attr=fixed)


def _norm(width: int) -> nn.Layer:
    return nn.Sequential(("layer_norm_0", fast.LayerNorm(width)))


class _Attention(nn.Layer):
    def __init__(self, width: int, heads: int, rate: float) -> None:
        super().__init__()
        self.q_fc, self.k_fc, self.v_fc, self.proj_fc = (
            fast.Linear(width, width, bias_attr=False) for _ in range(4)
        )
        self.heads = heads
        self.scale = width**-0.5  # of the whole width, not a head's, as in PaddleOCR's weights
        self.dropout = dropout(rate)

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        query, key, value = self.q_fc(x), self.k_fc(x), self.v_fc(x)
        mixed = fast.attention(query, key, value, self.heads, self.scale, self.dropout, bias)
        return self.proj_fc(mixed)


class _Block(nn.Layer):
    def __init__(self, width: int, heads: int, rate: float) -> None:
        super().__init__()
        self.preprocesser1 = _norm(width)
        self.self_attn = _Attention(width, heads, rate)
        self.preprocesser2 = _norm(width)
        self.ffn = feed_forward(width, width, nn.ReLU(), dropout(rate))
        self.dropout = dropout(rate)

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        x = x + self.dropout(self.self_attn(self.preprocesser1(x), bias))
        return x + self.dropout(self.ffn(self.preprocesser2(x)))


class Encoder(nn.Layer):
    def __init__(self, depth: int, width: int, heads: int, rate: float) -> None:
        super().__init__()
        self.depth = depth
        self.dropout = dropout(rate)
        for index in range(depth):
            self.add_sublayer(f"layer_{index}", _Block(width, heads, rate))
        self.processor = _norm(width)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        x = self.dropout(x)
        for index in range(self.depth):
            x = getattr(self, f"layer_{index}")(x, bias)
        return self.processor(x)
