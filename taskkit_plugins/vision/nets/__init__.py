"""Backbones, and the network that joins one to a neck and a head."""

from taskkit_plugins.vision.nets.darknet import DarkNet
from taskkit_plugins.vision.nets.lcnet import PPLCNetV3
from taskkit_plugins.vision.nets.mobilenet import (
    ClsMobileNetV3,
    DetMobileNetV3,
    RecMobileNetV3,
    SqueezeExcite,
)
from taskkit_plugins.vision.nets.network import Network
from taskkit_plugins.vision.nets.resnet import DEPTHS, Residual, ResNet
from taskkit_plugins.vision.nets.resnet_vd import ResNetVd

__all__ = [
    "ClsMobileNetV3",
    "DEPTHS",
    "DarkNet",
    "DetMobileNetV3",
    "Network",
    "PPLCNetV3",
    "RecMobileNetV3",
    "ResNet",
    "ResNetVd",
    "Residual",
    "SqueezeExcite",
]
