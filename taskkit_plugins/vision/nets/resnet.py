"""ResNet (He et al., 2016) with the parameter names of torchvision and timm."""

from typing import Literal

from paddle import Tensor, nn

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.pretrained import load_into

DEPTHS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 12, 48, 3),
}


class Residual(nn.Layer):
    """The block of PaddleOCR's ResNets: `conv0`, `conv1` and so on in turn, added to `short`."""

    def __init__(self, convs: list[nn.Layer], short: nn.Layer) -> None:
        super().__init__()
        self._count = len(convs)
        for index, conv in enumerate(convs):
            self.add_sublayer(f"conv{index}", conv)
        self.short = short

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for index in range(self._count):
            y = getattr(self, f"conv{index}")(y)
        return fast.activate(y + self.short(x), "relu")


def _conv(channels: int, out: int, kernel: int, stride: int = 1, dilation: int = 1) -> fast.Conv2D:
    padding = dilation * (kernel // 2)
    return fast.Conv2D(channels, out, kernel, stride, padding, dilation, bias_attr=False)


def _shortcut(channels: int, out: int, stride: int) -> nn.Layer:
    if stride == 1 and channels == out:
        return nn.Identity()
    return nn.Sequential(_conv(channels, out, 1, stride), fast.BatchNorm2D(out))


def _freeze(part: nn.Layer) -> None:
    for parameter in part.parameters():
        parameter.stop_gradient = True
    for layer in part.sublayers(include_self=True):
        if isinstance(layer, nn.BatchNorm2D):
            layer._use_global_stats = True


class _BasicBlock(nn.Layer):
    expansion = 1

    def __init__(self, channels: int, width: int, stride: int, dilations: tuple[int, int]) -> None:
        super().__init__()
        self.conv1 = _conv(channels, width, 3, stride, dilations[0])
        self.bn1 = fast.BatchNorm2D(width, "relu")
        self.conv2 = _conv(width, width, 3, dilation=dilations[1])
        self.bn2 = fast.BatchNorm2D(width)
        self.downsample = _shortcut(channels, width, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x))))
        return fast.activate(y + self.downsample(x), "relu")


class _Bottleneck(nn.Layer):
    expansion = 4

    def __init__(self, channels: int, width: int, stride: int, dilations: tuple[int, int]) -> None:
        super().__init__()
        self.conv1 = _conv(channels, width, 1)
        self.bn1 = fast.BatchNorm2D(width, "relu")
        self.conv2 = _conv(width, width, 3, stride, dilations[0])
        self.bn2 = fast.BatchNorm2D(width, "relu")
        self.conv3 = _conv(width, 4 * width, 1)
        self.bn3 = fast.BatchNorm2D(4 * width)
        self.downsample = _shortcut(channels, 4 * width, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn3(self.conv3(self.bn2(self.conv2(self.bn1(self.conv1(x))))))
        return fast.activate(y + self.downsample(x), "relu")


class ResNet(nn.Layer):
    """The maps of the first `stages`, at strides 4 to 32. Past `output_stride`, they dilate.

    `pretrained` is `hf://owner/model` or a safetensors file. Only a new run reads it.
    The stem and the first `frozen_stages` stages then keep those weights, which saves their
    backward pass. Without `pretrained` nothing is frozen, as it would stay random.
    """

    def __init__(
        self,
        in_channels: int,
        /,
        layers: Literal[18, 34, 50] = 18,
        output_stride: Literal[32, 16, 8] = 32,
        pretrained: str | None = None,
        frozen_stages: Literal[0, 1, 2, 3, 4] = 0,
        stages: Literal[2, 3, 4] = 4,
    ) -> None:
        super().__init__()
        self.depth, self.pretrained = layers, pretrained
        block = _Bottleneck if layers == 50 else _BasicBlock
        self.conv1 = _conv(in_channels, 64, 7, 2)
        self.bn1 = fast.BatchNorm2D(64, "relu")
        self.maxpool = fast.MaxPool2D(3, 2, 1)
        self.out_channels: list[int] = []
        channels, dilation = 64, 1
        for index, depth in enumerate(DEPTHS[layers][:stages]):
            width, before = 64 * 2**index, dilation
            dilation = max(1, 4 * 2**index // output_stride)
            stride = 2 if index > 0 and dilation == before else 1
            blocks = [block(channels, width, stride, (before, dilation))]
            channels = width * block.expansion
            blocks += [block(channels, width, 1, (dilation, dilation)) for _ in range(depth - 1)]
            self.add_sublayer(f"layer{index + 1}", nn.Sequential(*blocks))
            self.out_channels.append(channels)
        if pretrained and frozen_stages:
            for part in (self.conv1, self.bn1, *self._stages()[:frozen_stages]):
                _freeze(part)

    def _stages(self) -> list[nn.Layer]:
        return [getattr(self, f"layer{index + 1}") for index in range(len(self.out_channels))]

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.maxpool(self.bn1(self.conv1(x)))
        maps = []
        for stage in self._stages():
            x = stage(x)
            maps.append(x)
        return maps

    def load_pretrained(self) -> None:
        if self.pretrained:
            later = (f"layer{index + 1}." for index in range(len(self.out_channels), 4))
            load_into(self, self.pretrained, f"ResNet-{self.depth}", ("fc.", *later))
