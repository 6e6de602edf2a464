"""Configs of PaddleSeg, PaddleClas and PaddleDetection, turned into the nearest command."""

from taskkit import Node
from taskkit_plugins.vision.toolkits.dialects import paddleclas, paddledetection, paddleseg


def explain_config(config: Node) -> str | None:
    if "Architecture" not in config:
        for dialect in (paddleclas, paddledetection, paddleseg):
            if translation := dialect(config):
                return translation.explain()
    return None
