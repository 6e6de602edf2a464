"""Networks for the toy task, to quantise."""

import paddle
from paddle import nn

from taskkit_plugins.vision import fast


class _Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = fast.ConvBN(8, 8, 3, act="hardswish")

    def forward(self, x):
        return x + self.conv(x)


class Convs(nn.Layer):
    """Has each kind of point: a fused activation, a shortcut, a pool, a bias and a linear layer."""

    inputs = ("x",)

    def __init__(self):
        super().__init__()
        self.stem, self.pool = fast.ConvBN(1, 8, 3, act="relu"), fast.MaxPool2D(2, 2)
        self.block, self.last = _Block(), fast.Conv2D(8, 8, 1)
        self.head = nn.Linear(32, 1)

    def forward(self, x):
        y = self.pool(self.stem(fast.upsample(x.reshape([0, 1, 2, 2]), [4, 4])))
        return {"value": self.head(self.last(self.block(y)).flatten(1))[:, 0]}


class Outlier(nn.Layer):
    """The layers in `spoilt` also read a huge constant, beside which the data rounds to nothing."""

    inputs = ("x",)

    def __init__(self, spoilt: tuple[int, ...] = ()):
        super().__init__()
        self.ways = nn.LayerList(nn.Linear(8, 1) for _ in range(4))
        self.spoilt = spoilt

    def forward(self, x):
        value = 0
        for index, way in enumerate(self.ways):
            extra = x * 0 + (1000 if index in self.spoilt else 0)
            value += way(paddle.concat([x, extra], 1)) - way(paddle.concat([x * 0, extra], 1))
        return {"value": value[:, 0] + 1}


class Tiles(nn.Layer):
    """Transposed convolutions: two that tile and merge, a wide one, and one that overlaps."""

    inputs = ("x",)

    def __init__(self):
        super().__init__()
        sizes = [(1, 3, 3, 3), (3, 5, 2, 2), (5, 1, 2, 2), (1, 1, 3, 2)]
        bias = nn.initializer.Normal(std=0.1)
        self.layers = nn.LayerList(nn.Conv2DTranspose(*size, bias_attr=bias) for size in sizes)
        self.head = nn.Linear(25 * 97, 1)

    def forward(self, x):
        y = x.reshape([0, 1, 1, 4])
        for layer in self.layers[:3]:
            y = nn.functional.relu(layer(y))
        return {"value": self.head(self.layers[3](y).flatten(1))[:, 0], "map": y}
