"""The network and its loss."""

import paddle
from paddle import Tensor, nn
from pydantic import PositiveInt

from taskkit import Batch, Shared
from taskkit_tagging import crf
from taskkit_tagging.transforms import Rate


class BiGruCrf(nn.Layer):
    """A loss has no weights of its own, so the CRF's transitions are among the outputs."""

    inputs = ("ids", "length")

    def __init__(
        self,
        vocabulary: Shared[list[str]],
        tags: Shared[list[str]],
        width: PositiveInt = 64,
        hidden: PositiveInt = 64,
        layers: PositiveInt = 1,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        small = nn.initializer.Normal(std=0.1)
        self.embedding = nn.Embedding(len(vocabulary) + 1, width, weight_attr=small)
        self.gru = nn.GRU(width, hidden, layers, direction="bidirect")
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(2 * hidden, len(tags))
        self.transitions = self.create_parameter([len(tags) + 1] * 2, default_initializer=small)

    def forward(self, ids: Tensor, length: Tensor) -> dict[str, Tensor]:
        features, _ = self.gru(self.dropout(self.embedding(ids)), sequence_length=length)
        return {"emissions": self.head(self.dropout(features)), "transitions": self.transitions}


class CrfLoss:
    """The negative log-likelihood of a sentence's tags, averaged over the batch."""

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        emissions, transitions = outputs["emissions"], outputs["transitions"]
        value, d_emissions, d_transitions = crf.negative_log_likelihood(
            emissions.numpy(),
            transitions.numpy(),
            batch["tag_ids"].numpy(),
            batch["length"].numpy(),
        )
        # A linear function with those gradients, shifted to have that value.
        linear = (emissions * paddle.to_tensor(d_emissions, emissions.dtype)).sum()
        linear += (transitions * paddle.to_tensor(d_transitions, transitions.dtype)).sum()
        return {"loss": (linear - linear.detach() + float(value)) / emissions.shape[0]}
