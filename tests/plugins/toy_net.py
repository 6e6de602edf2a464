import paddle
from paddle import nn

from taskkit import Shared


class Net(nn.Layer):
    inputs = ("x",)

    def __init__(
        self, width: Shared[int], hidden: int = 16, dropout: float = 0.05, norm: bool = True
    ):
        super().__init__()
        self.backbone = nn.Sequential(
            nn.Linear(width, hidden), nn.BatchNorm1D(hidden) if norm else nn.Tanh()
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden, 1)
        self.unused = nn.Linear(1, 1)

    def forward(self, x):
        return {"value": self.head(self.dropout(self.backbone(x)))[:, 0]}


class Squares:
    def __call__(self, outputs, batch):
        return {"loss": paddle.mean((outputs["value"] - batch["y"]) ** 2)}
