"""ResNet (He et al., 2016) with the parameter names of torchvision and timm."""

from typing import Literal

from paddle import Tensor, nn

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.network import Backbone, run_stages
from taskkit_plugins.vision.nets.pretrained import read, set_weights

DEPTHS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 12, 48, 3),
}


def _conv(channels: int, out: int, kernel: int, stride: int = 1, dilation: int = 1) -> fast.Conv2D:
    padding = dilation * (kernel // 2)
    return fast.Conv2D(channels, out, kernel, stride, padding, dilation, bias_attr=False)


def _freeze(part: nn.Layer) -> None:
    for parameter in part.parameters():
        parameter.stop_gradient = True
    for layer in part.sublayers(include_self=True):
        if isinstance(layer, nn.BatchNorm2D):
            layer._use_global_stats = True


class Residual(nn.Layer):
    """Named layers in turn, added to the last one, which is the shortcut."""

    def __init__(self, layers: dict[str, nn.Layer]) -> None:
        super().__init__()
        *self._main, self._shortcut = layers
        for name, layer in layers.items():
            self.add_sublayer(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for name in self._main:
            y = getattr(self, name)(y)
        return fast.add(y, getattr(self, self._shortcut)(x), "relu")


def _block(stride: int, *convs: tuple[int, ...]) -> Residual:
    """Normalised convolutions, each given by `_conv`'s arguments, added to a shortcut."""
    layers, channels, out = {}, convs[0][0], convs[-1][1]
    for number, conv in enumerate(convs, 1):
        layers[f"conv{number}"] = _conv(*conv)
        layers[f"bn{number}"] = fast.BatchNorm2D(conv[1], "relu" if number < len(convs) else None)
    short = nn.Identity()
    if stride > 1 or channels != out:
        short = nn.Sequential(_conv(channels, out, 1, stride), fast.BatchNorm2D(out))
    return Residual(layers | {"downsample": short})


def _basic(channels: int, out: int, stride: int, dilations: tuple[int, int]) -> Residual:
    return _block(stride, (channels, out, 3, stride, dilations[0]), (out, out, 3, 1, dilations[1]))


def _bottleneck(channels: int, out: int, stride: int, dilations: tuple[int, int]) -> Residual:
    width = out // 4
    middle = width, width, 3, stride, dilations[0]
    return _block(stride, (channels, width, 1), middle, (width, out, 1))


class ResNet(Backbone):
    """The maps of the first `stages`, at strides 4 to 32. Past `output_stride`, they dilate.

    `pretrained` is `hf://owner/model`, a URL or a safetensors file. Only a new run reads it.
    The stem and the first `frozen_stages` stages then keep those weights, which saves their
    backward pass. Without `pretrained` nothing is frozen, as it would stay random; nor with other
    bands than RGB, which the stem has to learn.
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
        self.depth, self.pretrained, self.in_channels = layers, pretrained, in_channels
        block, first = (_bottleneck, 256) if layers == 50 else (_basic, 64)
        self.conv1 = _conv(in_channels, 64, 7, 2)
        self.bn1 = fast.BatchNorm2D(64, "relu")
        self.maxpool = fast.MaxPool2D(3, 2, 1)
        self.channels = [first << index for index in range(stages)]
        self.strides = [min(4 << index, output_stride) for index in range(stages)]
        channels, dilation = 64, 1
        for index, (out, depth) in enumerate(zip(self.channels, DEPTHS[layers], strict=False)):
            before, dilation = dilation, (4 << index) // self.strides[index]
            stride = 2 if index > 0 and dilation == before else 1
            blocks = [block(channels, out, stride, (before, dilation))]
            blocks += [block(out, out, 1, (dilation, dilation)) for _ in range(depth - 1)]
            self.add_sublayer(f"layer{index + 1}", nn.Sequential(*blocks))
            channels = out
        if pretrained and frozen_stages and in_channels == 3:
            for part in (self.conv1, self.bn1, *self._stages()[:frozen_stages]):
                _freeze(part)

    def _stages(self) -> list[nn.Layer]:
        return [getattr(self, f"layer{index + 1}") for index in range(len(self.channels))]

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.maxpool(self.bn1(self.conv1(x)))
        return run_stages(x, [[stage] for stage in self._stages()])

    def load_pretrained(self) -> None:
        if self.pretrained:
            later = (f"layer{index + 1}." for index in range(len(self.channels), 4))
            unused = "fc.", *later
            found = {n: a for n, a in read(self.pretrained).items() if not n.startswith(unused)}
            remedy = "Set Architecture.Backbone.layers to the file's depth"
            set_weights(self, found, self.pretrained, f"ResNet-{self.depth}", remedy)
