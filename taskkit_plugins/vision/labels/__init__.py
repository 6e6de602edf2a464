"""Labels once they are read: `Annotations`, the views that tasks take of them, and class names."""

from taskkit_plugins.vision.geometry.fields import VOID
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, Skeleton, limit_boxes
from taskkit_plugins.vision.labels.class_checks import (
    are_tag_lists,
    check_classes,
    check_tag_lists,
    variety,
)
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
from taskkit_plugins.vision.labels.text_checks import Texts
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
    View,
)

__all__ = [
    "Annotations", "BACKGROUNDS", "CLASS", "CLASS_MAP", "ClassList", "IGNORED", "INSTANCES",
    "INTEGER", "OBJECTS", "PLACEHOLDERS", "Patch", "Regions", "Shape", "Skeleton", "StoredMask",
    "TAGS", "Texts", "VOID", "Value", "View", "are_tag_lists", "carry_classes", "check_classes",
    "check_tag_lists", "class_name", "classes_by_sample", "colour_of", "common_classes",
    "derive_classes", "derive_skeleton", "is_colour", "limit_boxes", "listed_classes",
    "log_kept_classes", "most_objects", "parse_regions", "patches_by_value", "read_mask",
    "readable", "require_same_classes", "source_of", "spaced", "take_notes", "variety",
    "warn_of_lookalikes", "with_rows",
]  # fmt: skip
