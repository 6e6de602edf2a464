"""The label formats. Each is a dataset that can recognise its own files."""

from taskkit_plugins.vision.formats.base import format_of
from taskkit_plugins.vision.formats.choice import Formats
from taskkit_plugins.vision.formats.class_folders import ClassFolders
from taskkit_plugins.vision.formats.instance_masks import InstanceFiles, InstanceMasks
from taskkit_plugins.vision.formats.labelme import write_labelme
from taskkit_plugins.vision.formats.legend import Legend, legend_from
from taskkit_plugins.vision.formats.lists import QuotedList, SimpleDataSet, SpacedList
from taskkit_plugins.vision.formats.masks import LabelMeMasks, MaskFolders, MaskList
from taskkit_plugins.vision.formats.numbered import ClassNumbers
from taskkit_plugins.vision.formats.shards import MaskShards
from taskkit_plugins.vision.formats.table import formats_for
from taskkit_plugins.vision.formats.voc import write_voc

__all__ = [
    "Formats",
    "format_of",
    "formats_for",
    "write_labelme",
    "write_voc",
    "Legend",
    "legend_from",
]
__all__ += ["ClassFolders", "ClassNumbers", "QuotedList", "SimpleDataSet", "SpacedList"]
__all__ += [
    "LabelMeMasks",
    "MaskFolders",
    "MaskList",
    "MaskShards",
    "InstanceFiles",
    "InstanceMasks",
]
