"""The label formats. Each is a dataset that can recognise its own files."""

from taskkit_plugins.vision.formats.base import format_of
from taskkit_plugins.vision.formats.catalogue import formats_for
from taskkit_plugins.vision.formats.choice import Formats
from taskkit_plugins.vision.formats.class_folders import ClassFolders
from taskkit_plugins.vision.formats.instance_masks import InstanceFiles, InstanceMasks
from taskkit_plugins.vision.formats.labelme import write_labelme
from taskkit_plugins.vision.formats.legend import Legend, legend_from
from taskkit_plugins.vision.formats.lists import QuotedList, SimpleDataSet, SpacedList
from taskkit_plugins.vision.formats.masks import LabelMeMasks, MaskFolders, MaskList
from taskkit_plugins.vision.formats.numbered import ClassNumbers
from taskkit_plugins.vision.formats.shards import MaskShards
from taskkit_plugins.vision.formats.voc import write_voc

__all__ = [
    "ClassFolders", "ClassNumbers", "Formats", "InstanceFiles", "InstanceMasks", "LabelMeMasks",
    "Legend", "MaskFolders", "MaskList", "MaskShards", "QuotedList", "SimpleDataSet", "SpacedList",
    "format_of", "formats_for", "legend_from", "write_labelme", "write_voc",
]  # fmt: skip
