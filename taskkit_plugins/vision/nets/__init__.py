"""Backbones and necks, and the network that joins them to a head."""

from .fpn import DBFPN, RSEFPN
from .lcnet import PPLCNetV3
from .mobilenet import ClsMobileNetV3, DetMobileNetV3, RecMobileNetV3
from .network import Backbone, Network, last_channels
from .plain import CompactNet, DarkNet
from .pretrained import Weights
from .resnet import ResNet
from .resnet_ocr import ResNetFPN, ResNetVd

__all__ = [
    "Backbone", "ClsMobileNetV3", "CompactNet", "DBFPN", "DarkNet", "DetMobileNetV3", "Network",
    "PPLCNetV3", "RSEFPN", "RecMobileNetV3", "ResNet", "ResNetFPN", "ResNetVd", "Weights",
    "last_channels",
]  # fmt: skip
