"""SRN's head, under PaddleOCR's parameter names, and its three cross-entropies."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from taskkit import Batch, Shared, UserError
from taskkit_plugins.rec.srn.codec import look_back
from taskkit_plugins.rec.srn.transformer import Encoder, position_table
from taskkit_plugins.vision import fast


class _VisualAttention(nn.Layer):
    """For each place in the text, a mix of the image's features."""

    def __init__(
        self, encoder: Encoder, width: int, length: int, positions: int, pitch: float | None
    ) -> None:
        super().__init__()
        prepare = nn.LayerDict({"emb": position_table(positions, width)})
        parts = {"prepare_encoder": prepare, "encoder": encoder}
        self.wrap_encoder_for_feature = nn.LayerDict(parts)
        self.fc0 = fast.Linear(width, width)
        self.emb = nn.Embedding(length, width, weight_attr=nn.initializer.Normal(std=1.0))
        self.fc1 = fast.Linear(width, 1, bias_attr=False)
        prior: np.ndarray = np.zeros((length, positions))
        if pitch:
            place = np.arange(length)[:, None]
            spread = pitch * (0.35 + 0.2 * place)
            prior = -0.5 * ((np.arange(positions) - pitch * (place + 0.5)) / spread) ** 2
        self.register_buffer("prior", paddle.to_tensor(prior, "float32"), persistable=False)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.wrap_encoder_for_feature
        table = parts["prepare_encoder"]["emb"].weight
        if paddle.in_dynamic_mode() and x.shape[1] > table.shape[0]:
            raise UserError(
                f"The image gives {x.shape[1]} features, and Architecture.Head.max_positions is "
                f"{table.shape[0]}. Raise it, narrow image_shape or set max_squeeze: null."
            )
        x = self.fc0(parts["encoder"](x + table[: x.shape[1]]))
        pairs = paddle.tanh(x.unsqueeze(1) + self.emb.weight.unsqueeze(1))
        scores = self.fc1(pairs).squeeze(3) + self.prior[:, : x.shape[1]]
        return paddle.matmul(F.softmax(scores), x)


class _Reader(nn.Layer):
    def __init__(self, embedding: nn.Embedding, encoder: Encoder, length: int) -> None:
        super().__init__()
        self.width = embedding.weight.shape[1]
        tables = {"emb0": embedding, "emb1": position_table(length, self.width)}
        self.prepare_decoder = nn.LayerDict(tables)
        self.encoder = encoder

    def forward(self, ids: Tensor, bias: Tensor) -> Tensor:
        tables = self.prepare_decoder
        return self.encoder(tables["emb0"](ids) * self.width**0.5 + tables["emb1"].weight, bias)


class _Reasoning(nn.Layer):
    """Infers each character from the visual guesses before and after it, never from its own."""

    def __init__(
        self, encoder: Callable[[], Encoder], width: int, length: int, classes: int
    ) -> None:
        super().__init__()
        self.fc0 = fast.Linear(width, classes)
        start = ParamAttr(initializer=nn.initializer.Normal(std=width**-0.5))
        embedding = nn.Embedding(classes + 1, width, padding_idx=0, weight_attr=start)
        self.wrap_encoder0 = _Reader(embedding, encoder(), length)
        self.wrap_encoder1 = _Reader(embedding, encoder(), length)
        self.first_id = classes
        self.register_buffer("look_back", paddle.to_tensor(look_back(length)), persistable=False)

    def forward(self, ids: Tensor) -> Tensor:
        shifted = paddle.concat([paddle.full_like(ids[:, :1], self.first_id), ids[:, :-1]], axis=1)
        before = self.wrap_encoder0(shifted, self.look_back)
        after = self.wrap_encoder1(ids, self.look_back.T)
        return before + paddle.concat([after[:, 1:], paddle.zeros_like(after[:, :1])], axis=1)

    def classify(self, features: Tensor) -> Tensor:
        embedding = self.wrap_encoder0.prepare_decoder["emb0"].weight
        return paddle.matmul(features, embedding, transpose_y=True)


class _Fusion(nn.Layer):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.fc0 = fast.Linear(2 * width, width)
        self.fc1 = fast.Linear(width, classes)

    def forward(self, visual: Tensor, semantic: Tensor) -> Tensor:
        gate = F.sigmoid(self.fc0(paddle.concat([visual, semantic], axis=2)))
        return self.fc1(gate * visual + (1 - gate) * semantic)


class SRNHead(nn.Layer):
    """Reads a map or a sequence, and returns fused `logits`, `visual` and `semantic` ones.

    `scale_features` multiplies the features by the root of their width, as PaddleOCR does. That
    drowns their positions, so a small model learns where to look much sooner without it.
    `pitch`, for a single row of features, is about how many of them a character spans. Attention
    then leans towards where each character is likely to be, which saves it a long search.
    """

    class_axes = {
        "gsrm.fc0.weight": 1,
        "gsrm.fc0.bias": 0,
        "gsrm.wrap_encoder0.prepare_decoder.emb0.weight": 0,
        "gsrm.wrap_encoder1.prepare_decoder.emb0.weight": 0,
        "vsfd.fc1.weight": 1,
        "vsfd.fc1.bias": 0,
    }

    def __init__(
        self,
        in_channels: int,
        /,
        characters: Shared[list[str]],
        max_text_length: Shared[Annotated[int, Field(ge=2)]] = 25,
        num_heads: Shared[PositiveInt] = 8,
        num_encoder_TUs: NonNegativeInt = 2,
        num_decoder_TUs: PositiveInt = 4,
        hidden_dims: PositiveInt = 512,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        max_positions: PositiveInt = 256,
        scale_features: bool = True,
        pitch: PositiveFloat | None = None,
    ) -> None:
        super().__init__()
        if hidden_dims % num_heads:
            raise UserError(f"hidden_dims ({hidden_dims}) must divide by num_heads ({num_heads}).")
        width, classes = hidden_dims, len(characters) + 2
        encoder = partial(Encoder, width=width, heads=num_heads, rate=dropout)
        self.project = nn.Identity() if in_channels == width else fast.Linear(in_channels, width)
        self.scale = width**0.5 if scale_features else 1.0
        self.pvam = _VisualAttention(
            encoder(num_encoder_TUs), width, max_text_length, max_positions, pitch
        )
        self.gsrm = _Reasoning(partial(encoder, num_decoder_TUs), width, max_text_length, classes)
        self.vsfd = _Fusion(width, classes)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        if x.ndim == 4:
            x = x.flatten(2).transpose([0, 2, 1])
        seen = self.pvam(self.project(x) * self.scale)
        visual = self.gsrm.fc0(seen)
        inferred = self.gsrm(visual.argmax(axis=2))
        fused, semantic = self.vsfd(seen, inferred), self.gsrm.classify(inferred)
        return {"logits": fused, "visual": visual, "semantic": semantic}


class SRNLoss:
    """3 x visual + fused + 0.15 x semantic, each summed over positions and averaged over images."""

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if "visual" not in outputs:
            raise UserError("SRNLoss needs Architecture.Head to be an SRNHead.")
        labels, positions = batch["label"], outputs["logits"].shape[1]
        if labels.shape[1] != positions:
            raise UserError(
                f"Architecture.Head.max_text_length is {positions} and Global.max_text_length is "
                f"{labels.shape[1]}. Make them equal."
            )
        visual, fused, semantic = (
            fast.cross_entropy(outputs[key], labels).mean() * positions
            for key in ("visual", "logits", "semantic")
        )
        parts = {"visual_loss": visual, "fused_loss": fused, "semantic_loss": semantic}
        return {"loss": 3 * visual + fused + 0.15 * semantic, **parts}
