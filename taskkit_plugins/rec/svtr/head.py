"""Guided training of CTC (Hu et al., 2020): the head, under PaddleOCR's names, and its losses."""

from typing import Annotated

from paddle import Tensor, nn
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt

from taskkit import Batch, Builder, Kind, Shared, UserError
from taskkit_plugins.rec.crnn.network import CTCHead
from taskkit_plugins.rec.svtr.inputs import PADDING
from taskkit_plugins.rec.svtr.nrtr import HEAD_WIDTH, Decoder
from taskkit_plugins.vision import fast


class _HeadKeys(BaseModel):
    model_config = ConfigDict(extra="forbid")

    fc_decay: NonNegativeFloat = 0.0
    mid_channels: PositiveInt | None = None
    use_guide: bool = False


def ctc_branch(
    in_channels: int,
    /,
    characters: Shared[list[str]],
    Neck: Annotated[Builder, Kind("neck")],
    Head: _HeadKeys | None = None,
) -> dict[str, nn.Layer]:
    """The branch of `MultiHead` that reads: a neck, and a `CTCHead` with the keys of `Head`."""
    neck, keys = Neck(in_channels), dict(Head or {})
    return {"ctc_encoder": neck, "ctc_head": CTCHead(neck.out_channels, characters, **keys)}


def nrtr_branch(
    in_channels: int,
    /,
    characters: Shared[list[str]],
    nrtr_dim: Annotated[int, Field(gt=0, multiple_of=HEAD_WIDTH)] = 384,
    max_text_length: PositiveInt | None = None,
) -> dict[str, nn.Layer]:
    """The branch of `MultiHead` that guides training: a transformer decoder `nrtr_dim` wide.

    It follows the labels, so `max_text_length` has no effect.
    """
    project = nn.Sequential(("fc", fast.Linear(in_channels, nrtr_dim, bias_attr=False)))
    return {
        "before_gtc": nn.Sequential(("1", project)),
        "gtc_head": Decoder(nrtr_dim, len(characters)),
    }


class MultiHead(nn.Layer):
    """A `CTCHead` that reads, and perhaps an `NRTRHead`, which only trains and is not exported."""

    def __init__(
        self, in_channels: int, /, head_list: Annotated[list[Builder], Kind("branch")]
    ) -> None:
        super().__init__()
        for branch in head_list:
            for name, layer in branch(in_channels).items():
                self.add_sublayer(name, layer)
        guided = hasattr(self, "gtc_head")
        if len(head_list) != 1 + guided or not hasattr(self, "ctc_head"):
            raise UserError("head_list needs one CTCHead, and at most one NRTRHead.")
        self.train_inputs = ("label_gtc", "length") if guided else ()

    def forward(
        self, x: Tensor, label: Tensor | None = None, length: Tensor | None = None
    ) -> dict[str, Tensor]:
        if x.ndim != 4:
            raise UserError("MultiHead has its neck in head_list; set Architecture.Neck to null.")
        outputs = self.ctc_head(self.ctc_encoder(x))
        if label is not None and length is not None:
            features = self.before_gtc(x.flatten(2).transpose([0, 2, 1]))
            outputs["gtc"] = self.gtc_head(features, label[:, : length.max() + 1])
        return outputs


class NRTRLoss:
    """Cross-entropy per character and end mark. `smoothing` spreads a tenth over all classes."""

    def __init__(self, smoothing: bool = True) -> None:
        self.spread = 0.1 if smoothing else 0.0

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if "gtc" not in outputs:
            raise UserError("NRTRLoss needs Architecture.Head to be a MultiHead with an NRTRHead.")
        following = batch["label_gtc"][:, 1 : outputs["gtc"].shape[1] + 1]
        losses = fast.cross_entropy(outputs["gtc"], following, self.spread)
        counted = (following != PADDING).astype(losses.dtype)
        return {"loss": (losses * counted).sum() / counted.sum()}


class MultiLoss:
    """`weight_1` x `CTCLoss` + `weight_2` x `NRTRLoss`, which `loss_config_list` names in turn."""

    def __init__(
        self,
        loss_config_list: Annotated[list[Builder], Kind("loss")],
        weight_1: NonNegativeFloat = 1.0,
        weight_2: NonNegativeFloat = 1.0,
    ) -> None:
        self.losses = [build() for build in loss_config_list]
        if [isinstance(loss, NRTRLoss) for loss in self.losses] != [False, True]:
            raise UserError("loss_config_list needs a CTCLoss and then an NRTRLoss.")
        self.weights = weight_1, weight_2

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if not {"label_ctc", "label_gtc"} <= batch.keys():
            raise UserError(
                "MultiLoss reads label_ctc and label_gtc. Use MultiLabelEncode, and list both in "
                "KeepKeys."
            )
        batch = batch | {"label": batch["label_ctc"]}
        ctc, nrtr = (loss(outputs, batch)["loss"] for loss in self.losses)
        total = self.weights[0] * ctc + self.weights[1] * nrtr
        return {"loss": total, "ctc_loss": ctc, "nrtr_loss": nrtr}
