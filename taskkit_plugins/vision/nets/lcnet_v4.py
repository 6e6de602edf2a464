"""PP-LCNetV4 with PaddleOCR's parameter names. A block mixes pixels and then channels, as in
RepViT (Wang et al., 2024)."""

from typing import Literal

from paddle import Tensor, nn

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import merging
from taskkit_plugins.vision.nets.hgnet import Stem
from taskkit_plugins.vision.nets.mobilenet import SqueezeExcite, Stride
from taskkit_plugins.vision.nets.network import Backbone, as_row, run_stages

ModelSize = Literal["tiny", "small", "medium"]

# Each stage's channels, and a letter for each of its blocks: E has squeeze-and-excitation.
_PAGE_BLOCKS = "E-", "-E-", "-E-E-", "-E-"
_PAGES = {
    "tiny": ((32, 48, 64, 160), _PAGE_BLOCKS),
    "small": ((48, 96, 192, 384), _PAGE_BLOCKS),
    "medium": ((128, 256, 512, 896), _PAGE_BLOCKS),
}
_LINES = {
    "tiny": ((48, 48, 96, 160), ("E", "-", "-E-", "-E--")),
    "small": ((96, 96, 192, 384), ("E", "--", "-E-E-E-", "-E-")),
    "medium": ((128, 256, 512, 768), ("E", "--E", "-E-E-E-", "-E-")),
}
_PAGE_STAGES: dict[str, Stride] = {"blocks_s1": 1, "blocks_s2": 2, "blocks_s3": 2, "blocks_s4": 2}
_LINE_STAGES: dict[str, Stride] = {"blocks2": 1, "blocks3": 1, "blocks4": (2, 1), "blocks5": (2, 1)}


class _Depthwise(nn.Layer):
    """A depthwise 3x3 that trains as the normalised sum of a 3x3, a 1x1 and the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = fast.ConvBN(channels, channels, 3, groups=channels)
        self.conv1 = fast.Conv2D(channels, channels, 1, groups=channels, bias_attr=False)
        self.bn = fast.BatchNorm2D(channels)
        self.merged: nn.Layer | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.merged is not None:
            return self.merged(x)
        return self.bn(fast.add(fast.add(self.conv(x), self.conv1(x)), x))

    def simplify(self) -> None:
        """Replace the branches by the one convolution that they amount to in evaluation."""
        if self.merged is not None:
            return
        conv = self.conv.conv
        main = merging.normalised(merging.kernel_of(conv), self.conv.bn)
        total = merging.summed([main, merging.kernel_of(self.conv1), merging.identity(conv)], 3)
        self.merged = merging.with_kernel(conv, merging.normalised(total, self.bn))
        del self.conv, self.conv1, self.bn


class _Block(nn.Layer):
    def __init__(self, channels: int, out: int, stride: Stride, excite: bool) -> None:
        super().__init__()
        self.skip = channels == out and stride == 1
        self.token_mixer = nn.Sequential(
            ("rep_dw", _Depthwise(channels))
            if self.skip
            else ("dw_conv", fast.ConvBN(channels, channels, 3, stride, groups=channels)),
            ("se", SqueezeExcite(channels, slope=1 / 6) if excite else nn.Identity()),
        )
        self.channel_mixer = nn.Sequential(
            ("expand", fast.ConvBN(channels, 2 * channels, 1, act="gelu")),
            ("compress", fast.ConvBN(2 * channels, out, 1)),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.token_mixer(x)
        return fast.add(x, self.channel_mixer(x)) if self.skip else self.channel_mixer(x)


def _stem(channels: int, out: int, plain: bool) -> nn.Layer:
    if not plain:
        return Stem(channels, out // 2, out)
    first = fast.ConvBN(channels, out // 2, 3, 2, act="gelu")
    return nn.Sequential(("0", first), ("2", fast.ConvBN(out // 2, out, 3, 2)))


class PPLCNetV4(Backbone):
    """The backbone of PP-OCRv6. With `det` it gives maps at strides 4 to 32; without, one row with
    a column for every 8 pixels of a text line."""

    def __init__(
        self, in_channels: int, /, model_size: ModelSize = "small", det: bool = False
    ) -> None:
        super().__init__()
        self.det = det
        widths, letters = (_PAGES if det else _LINES)[model_size]
        stem = _stem(in_channels, widths[0], plain=model_size == "tiny" and not det)
        self.add_sublayer("stem" if det else "conv1", stem)
        channels, stages = widths[0], _PAGE_STAGES if det else _LINE_STAGES
        for (name, stride), width, kinds in zip(stages.items(), widths, letters, strict=True):
            first = _Block(channels, width, stride, kinds[0] == "E")
            rest = (_Block(width, width, 1, kind == "E") for kind in kinds[1:])
            self.add_sublayer(name, nn.Sequential(first, *rest))
            channels = width
        self.channels, self.strides = (list(widths), [4, 8, 16, 32]) if det else ([channels], [8])

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        maps = run_stages(x, [[part] for part in self.children()])
        return maps[1:] if self.det else as_row(maps[-1])
