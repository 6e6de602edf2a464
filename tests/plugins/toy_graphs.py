"""Networks for the toy task, each with something that an export could get wrong."""

import paddle
from paddle import nn


class Normed(nn.Layer):
    inputs = ("x",)

    def __init__(self, shortcut: bool = False):
        super().__init__()
        self.conv, self.norm = nn.Conv2D(1, 3, 1), nn.BatchNorm2D(3, momentum=0.5)
        self.spread, self.last = nn.Conv2DTranspose(3, 2, 2, 2), nn.BatchNorm2D(2, momentum=0.5)
        self.head, self.helper = nn.Linear(32, 1), nn.Linear(32, 5000)
        self.shortcut = shortcut

    def forward(self, x):
        y = self.conv(x.reshape([0, 1, 2, 2]))
        y = self.norm(y) + y if self.shortcut else self.norm(y)
        y = self.last(self.spread(y)).flatten(1)
        if self.training:
            return {"value": self.head(y)[:, 0], "help": self.helper(y)}
        return {"value": self.head(y)[:, 0]}


class Mean(nn.Layer):
    """Takes any width. `fault` is what becomes of it in a graph."""

    inputs = ("x",)

    def __init__(self, fault: str = ""):
        super().__init__()
        self.head, self.fault = nn.Linear(1, 1, nn.initializer.Constant(1)), fault

    def forward(self, x):
        fault = "" if paddle.in_dynamic_mode() else self.fault
        if fault == "clips":
            x = x.clip(-50, 50)
        if fault == "numpy":
            x = paddle.to_tensor(x.numpy().cumsum(1).tolist())
        mean = x.sum(1, keepdim=True) / 4 if fault == "built-in size" else x.mean(1, keepdim=True)
        return {"value": self.head(mean)[:, 0]}
