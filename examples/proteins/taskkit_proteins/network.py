"""The network, its heads and their losses."""

from typing import Annotated

import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import PositiveInt

from taskkit import Batch, Builder, Kind, Shared, UserError
from taskkit_proteins.transforms import IGNORED, PAD, VOCABULARY

Outputs = dict[str, Tensor]


class Network(nn.Layer):
    inputs = ("tokens",)

    def __init__(
        self, Encoder: Annotated[Builder, Kind("encoder")], Head: Annotated[Builder, Kind("head")]
    ) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.head = Head(self.encoder.width)

    def forward(self, tokens: Tensor) -> Outputs:
        mask = (tokens != PAD).astype("float32").unsqueeze(2)
        return self.head(self.encoder(tokens, mask), mask)


class _PerResidue(nn.Layer):
    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, count)

    def forward(self, features: Tensor, mask: Tensor) -> Outputs:
        return {"logits": self.linear(features)}


class MaskedResidues(_PerResidue):
    def __init__(self, width: int, /) -> None:
        super().__init__(width, len(VOCABULARY))


class ResidueLabels(_PerResidue):
    def __init__(self, width: int, /, residue_labels: Shared[list[str]]) -> None:
        if not residue_labels:
            raise UserError(
                "the training data has no labels per residue; add a FASTA file of them."
            )
        super().__init__(width, len(residue_labels))


class SequenceClass(nn.Layer):
    def __init__(self, width: int, /, classes: Shared[list[str]], hidden: PositiveInt = 64) -> None:
        super().__init__()
        if not classes:
            raise UserError("the training data has no classes; add a column named label.")
        self.mlp = _mlp(width, hidden, len(classes))

    def forward(self, features: Tensor, mask: Tensor) -> Outputs:
        return {"logits": self.mlp(_mean(features, mask))}


class SequenceValue(nn.Layer):
    def __init__(self, width: int, /, hidden: PositiveInt = 64) -> None:
        super().__init__()
        self.mlp = _mlp(width, hidden, 1)

    def forward(self, features: Tensor, mask: Tensor) -> Outputs:
        return {"value": self.mlp(_mean(features, mask)).squeeze(1)}


def _mlp(width: int, hidden: int, count: int) -> nn.Layer:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, count))


def _mean(features: Tensor, mask: Tensor) -> Tensor:
    return (mask / mask.sum(1, keepdim=True)).matmul(features, transpose_x=True).squeeze(1)


class CrossEntropy:
    def __call__(self, outputs: Outputs, batch: Batch) -> Outputs:
        logits, truth = outputs["logits"].flatten(0, -2), batch["truth"].flatten()
        total = F.cross_entropy(logits, truth, ignore_index=IGNORED, reduction="sum")
        return {"loss": total / (truth != IGNORED).astype("float32").sum().clip(min=1)}


class SquaredError:
    def __call__(self, outputs: Outputs, batch: Batch) -> Outputs:
        return {"loss": F.mse_loss(outputs["value"], batch["truth"])}
