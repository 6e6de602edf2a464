"""Networks for the toy task, each with a way for channels to depend on each other."""

import paddle
import paddle.nn.functional as F
from paddle import nn


class Tangle(nn.Layer):
    inputs = ("x",)
    train_inputs = ("y",)

    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2D(1, 32, 1), nn.BatchNorm2D(32)
        self.residual, self.slopes = nn.Conv2D(32, 32, 3, padding=1), nn.PReLU(32)
        self.side = nn.Conv2D(32, 16, 1)
        self.depthwise = nn.Conv2D(48, 96, 3, padding=1, groups=48)
        self.mix = nn.Conv2D(96, 32, 1)
        self.squeeze, self.excite = nn.Conv2D(32, 16, 1), nn.Conv2D(16, 32, 1)
        self.grouped = nn.Conv2D(32, 64, 1, groups=4)
        self.up = nn.Conv2DTranspose(64, 32, 2, 2, groups=2)
        self.up_depthwise = nn.Conv2DTranspose(32, 32, 2, 2, groups=32)
        self.hidden, self.head = nn.Linear(32 * 4, 32), nn.Linear(32, 1)
        self.dropout, self.helper = nn.Dropout(0.1), nn.Linear(48, 3)

    def forward(self, x, y=None):
        x = F.relu(self.norm(self.stem(x.reshape([0, 1, 2, 2]))))
        x = paddle.add_n([x, self.slopes(self.residual(x))])
        joined = paddle.concat([F.sigmoid(self.side(x)), x], axis=1)
        x = self.mix(self.depthwise(joined))
        x = x * F.sigmoid(self.excite(F.relu(self.squeeze(x.mean([2, 3], keepdim=True)))))
        x = F.max_pool2d(self.up_depthwise(self.up(self.grouped(x))), 4)
        outputs = {"value": self.head(self.dropout(F.relu(self.hidden(x.flatten(1)))))[:, 0]}
        if self.training:
            outputs["help"] = self.helper(joined.mean([2, 3])) * y[:, None]
            outputs["noise"] = self.helper(F.dropout(joined, 0.5).mean([2, 3]))
        return outputs


class Chain(nn.Layer):
    """Three dense layers. `between` is what happens after the first."""

    inputs = ("x",)

    def __init__(self, between: str = "", width: int = 32, extra: bool = False):
        super().__init__()
        self.first, self.second = nn.Linear(4, width), nn.Linear(width, 32)
        self.head, self.between = nn.Linear(32, 1), between
        self.norm = nn.LayerNorm(width) if between == "layer_norm" else nn.Identity()
        self.extra = nn.Linear(32, 32) if extra else nn.Identity()

    def forward(self, x):
        x = self.norm(F.relu(self.first(x)))
        if self.between == "softmax":
            x = F.softmax(x)
        if self.between == "reshape":
            x = x.reshape([-1, 32])
        if self.between == "mean":
            x = x - x.mean(1, keepdim=True)
        if self.between == "width":
            x = x / x.shape[1]
        y = self.head(self.extra(F.relu(self.second(x))))
        return {"value": y[:, 0]} | ({"features": x} if self.between == "output" else {})
