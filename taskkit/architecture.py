"""The optional base class of networks. Importing this module imports Paddle."""

from paddle import nn

from taskkit.components import ArchitectureBase


class Architecture(ArchitectureBase, nn.Layer):
    """A network: name its `inputs`, and define a `forward` that returns a dict of tensors."""
