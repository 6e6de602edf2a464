"""Backbones and necks, and the network that joins them to a head."""

from .fpn import DBFPN, RSEFPN
from .hgnet import PPHGNetV2B4
from .large_kernels import LKPAN, RepLKFPN, RepLKPAN
from .lcnet import PPLCNetV3
from .lcnet_v4 import PPLCNetV4
from .mobilenet import ClsMobileNetV3, DetMobileNetV3, RecMobileNetV3
from .network import Backbone, Channels, Network, last_channels
from .parts import pooled
from .plain import CompactNet, DarkNet
from .pretrained import Weights
from .resnet import ResNet
from .resnet_ocr import ResNetFPN, ResNetVd
from .vit import ViT

__all__ = [
    "Backbone", "ClsMobileNetV3", "CompactNet", "DBFPN", "DarkNet", "DetMobileNetV3", "LKPAN",
    "Network", "PPHGNetV2B4", "PPLCNetV3", "PPLCNetV4", "RSEFPN", "RecMobileNetV3", "RepLKFPN",
    "RepLKPAN", "ResNet", "ResNetFPN", "ResNetVd", "ViT", "Weights", "last_channels",
    "Channels", "pooled",
]  # fmt: skip
