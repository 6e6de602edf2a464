"""CRNN's neck and head, with PaddleOCR's parameter names, and CTC (Graves et al., 2006)."""

from itertools import pairwise
from typing import Literal

import paddle
from paddle import ParamAttr, Tensor, nn
from paddle.regularizer import L2Decay
from pydantic import NonNegativeFloat, PositiveInt

from taskkit import Batch, Shared, UserError, log
from taskkit_plugins.rec.crnn.codec import steps_needed
from taskkit_plugins.vision import fast


class SequenceEncoder(nn.Layer):
    """Turns a map into a sequence of its columns: as they are, projected, or through a BiLSTM."""

    def __init__(
        self,
        in_channels: int,
        /,
        encoder_type: Literal["reshape", "fc", "rnn"] = "rnn",
        hidden_size: PositiveInt = 48,
        num_layers: PositiveInt = 2,
    ) -> None:
        super().__init__()
        self.encoder = nn.LayerDict()
        self.out_channels = in_channels
        if encoder_type == "fc":
            self.encoder["fc"] = fast.Linear(in_channels, hidden_size)
            self.out_channels = hidden_size
        elif encoder_type == "rnn":
            self.encoder["lstm"] = fast.LSTM(in_channels, hidden_size, num_layers, "bidirect")
            self.out_channels = 2 * hidden_size

    def forward(self, x: Tensor) -> Tensor:
        one_row = paddle.in_dynamic_mode() and x.shape[2] == 1  # a graph's height may be free
        x = (x.squeeze(2) if one_row else x.mean(axis=2)).transpose([0, 2, 1])
        if "lstm" in self.encoder:
            return self.encoder["lstm"](x)[0]
        return self.encoder["fc"](x) if "fc" in self.encoder else x


def columns(in_channels: int, /) -> nn.Layer:
    """Turns a map into a sequence of its columns, as they are."""
    return SequenceEncoder(in_channels, "reshape")


class CTCHead(nn.Layer):
    """Logits for the blank and each character, at every step.

    `use_guide` first mixes each five neighbouring steps. `mid_channels` narrows the input, which
    makes a large dictionary cheaper.
    """

    first_character = 1

    def __init__(
        self,
        in_channels: int,
        /,
        characters: Shared[list[str]],
        fc_decay: NonNegativeFloat = 0.0,
        mid_channels: PositiveInt | None = None,
        use_guide: bool = False,
    ) -> None:
        super().__init__()
        self.guide_layer = _local_mixer(in_channels) if use_guide else None
        names, widths = ["fc"], [in_channels, len(characters) + 1]
        if mid_channels:
            names, widths = ["fc1", "fc2"], [widths[0], mid_channels, widths[1]]
        decay = L2Decay(fc_decay) if fc_decay else None
        for name, sizes in zip(names, pairwise(widths), strict=True):
            weight, bias = ParamAttr(regularizer=decay), ParamAttr(regularizer=decay)
            self.add_sublayer(name, fast.Linear(*sizes, weight, bias))
        self.linears = names
        self.class_axes = {f"{names[-1]}.weight": 1, f"{names[-1]}.bias": 0}

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        if x.ndim != 3:
            raise UserError("CTCHead reads a sequence; add a Neck such as SequenceEncoder or svtr.")
        if self.guide_layer is not None:
            x = self.guide_layer(x.transpose([0, 2, 1])).transpose([0, 2, 1])
        for name in self.linears:
            x = getattr(self, name)(x)
        return {"logits": x}


def _local_mixer(width: int) -> nn.Layer:
    depthwise = nn.Conv1D(width, width, 5, padding=2, groups=width, bias_attr=False)
    pointwise = nn.Conv1D(width, width, 1, bias_attr=False)
    return nn.Sequential(
        *(depthwise, nn.BatchNorm1D(width), nn.Hardswish()),
        *(pointwise, nn.BatchNorm1D(width), nn.Hardswish()),
    )


class CTCLoss:
    """The mean over the labels that fit the time steps.

    Paddle gives the others a loss of 0, which would pass for a perfect reading.
    """

    _warned = False

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if not {"label", "length"} <= batch.keys():
            raise UserError(
                "CTCLoss reads label and length. Use CTCLabelEncode, and list both in KeepKeys; "
                "with MultiLabelEncode, use MultiLoss."
            )
        logits, labels, lengths = outputs["logits"], batch["label"], batch["length"]
        count, steps = logits.shape[:2]
        rows = zip(labels.tolist(), lengths.tolist(), strict=True)
        unfit = [at for at, (ids, size) in enumerate(rows) if steps_needed(ids[:size]) > steps]
        if unfit and not self._warned:
            self._warned = True
            log.warning(
                f"{batch['meta'][unfit[0]].get('source', 'A sample')}: the label needs more than "
                f"{steps} time steps. Such labels are left out of the loss; widen image_shape."
            )
        losses = fast.ctc_loss(logits, labels, lengths)
        return {"loss": losses.sum() / max(count - len(unfit), 1)}
