"""PAGE XML, as Transkribus and eScriptorium write it: a file per page, with its lines of text."""

from pathlib import Path

from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.formats.xml import read_xml, text_at
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import points_in


class PageXMLDataSet(PerImageFormat):
    """Pages with a PAGE XML file each. Every `TextLine` is a region."""

    title, suffixes, holds = "PAGE XML", (".xml",), ("boxes", "polygons")
    signature = r"<(\w+:)?PcGts\b"

    def parse(self, source: str, image: Path) -> Annotations:
        root = read_xml(self.root / source, self.encoding, source, self.max_bytes)
        found = Annotations()
        for line in root.iterfind(".//{*}TextLine"):
            [coords] = line.iterfind("{*}Coords")
            older = " ".join(f"{point.get('x')},{point.get('y')}" for point in coords)
            outline = points_in(coords.get("points") or older)
            found.shapes.append(
                Shape("text", text_at(line, "TextEquiv", "Unicode"), None, [outline])
            )
        for region in root.iterfind(".//{*}TextRegion"):
            if region.find(".//{*}TextLine") is None:
                found.notes.append("a TextRegion has no lines, so it counts as background")
        return found
