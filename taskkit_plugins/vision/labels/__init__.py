"""Labels once they are read: `Annotations`, the views that tasks take of them, and class names."""

from taskkit_plugins.vision.geometry.fields import VOID
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, Skeleton, limit_boxes
from taskkit_plugins.vision.labels.classes import (
    INTEGER,
    ClassList,
    class_name,
    classes_by_sample,
    derive_classes,
    derive_skeleton,
    listed_classes,
    require_same_classes,
    warn_of_lookalikes,
)
from taskkit_plugins.vision.labels.masks import (
    BACKGROUNDS,
    IGNORED,
    StoredMask,
    Value,
    colour_of,
    is_colour,
    read_mask,
)
from taskkit_plugins.vision.labels.patches import Patch, most_objects, patches_by_value
from taskkit_plugins.vision.labels.regions import PLACEHOLDERS, Regions, parse_regions
from taskkit_plugins.vision.labels.samples import readable, source_of, spaced, take_notes
from taskkit_plugins.vision.labels.sense import (
    Texts,
    are_tag_lists,
    check_classes,
    check_tag_lists,
    variety,
)
from taskkit_plugins.vision.labels.transfer import (
    carry_classes,
    common_classes,
    log_kept_classes,
    with_rows,
)
from taskkit_plugins.vision.labels.views import (
    CLASS,
    CLASS_MAP,
    INSTANCES,
    OBJECTS,
    TAGS,
    TEXT_REGIONS,
    View,
)

__all__ = ["Annotations", "Shape", "Skeleton", "derive_skeleton", "limit_boxes"]
__all__ += ["CLASS", "CLASS_MAP", "OBJECTS", "TEXT_REGIONS", "View", "Regions", "parse_regions"]
__all__ += ["BACKGROUNDS", "IGNORED", "VOID", "StoredMask", "Value", "colour_of", "is_colour"]
__all__ += ["Texts", "check_classes", "check_tag_lists", "are_tag_lists", "spaced", "variety"]
__all__ += ["PLACEHOLDERS", "read_mask", "readable", "source_of", "take_notes"]
__all__ += ["INTEGER", "ClassList", "class_name", "derive_classes", "listed_classes"]
__all__ += [
    "warn_of_lookalikes",
    "log_kept_classes",
    "carry_classes",
    "common_classes",
    "with_rows",
]
__all__ += ["most_objects", "patches_by_value"]
__all__ += ["INSTANCES", "Patch", "TAGS", "classes_by_sample", "require_same_classes"]
