"""CRNN's neck and head, with PaddleOCR's parameter names, and CTC (Graves et al., 2006)."""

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


class CTCHead(nn.Layer):
    """Logits for the blank and each character, at every step."""

    first_character = 1
    class_axes = {"fc.weight": 1, "fc.bias": 0}

    def __init__(
        self, in_channels: int, /, characters: Shared[list[str]], fc_decay: NonNegativeFloat = 0.0
    ) -> None:
        super().__init__()
        decay = L2Decay(fc_decay) if fc_decay else None
        weight, bias = ParamAttr(regularizer=decay), ParamAttr(regularizer=decay)
        self.fc = fast.Linear(in_channels, len(characters) + 1, weight, bias)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        if x.ndim != 3:
            raise UserError("CTCHead reads a sequence; add a Neck such as SequenceEncoder or svtr.")
        return {"logits": self.fc(x)}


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
