"""Reading XML label files."""

import codecs
import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from taskkit import BadSample, UserError, read_text
from taskkit_plugins.vision.discover.folder import head

_DECLARED = re.compile(r"""\s*<\?xml[^>]*encoding=["'](?!utf)([\w.-]+)""", re.IGNORECASE)


def read_xml(path: Path, encoding: str | None, source: str, max_bytes: int) -> Element:
    """Parse a file. An encoding that it declares outranks `Global.encoding`, unless it is UTF."""
    if declared := _DECLARED.match(head(path, 200)):
        remedy = "correct the encoding that its first line declares"
        try:
            text = read_text(path, codecs.lookup(declared[1]).name, remedy, max_bytes)
        except LookupError:
            raise UserError(f"{path}: the encoding {declared[1]} is unknown; {remedy}.") from None
    else:
        text = read_text(path, encoding, max_bytes=max_bytes)
    if "<!ENTITY" in text:
        raise BadSample("the XML file defines entities, which are not read; remove them", source)
    try:
        return fromstring(text.lstrip())
    except ParseError as error:
        raise BadSample("the XML file is malformed; repair it", f"{source}, {error}") from None


def text_at(element: Element, *path: str) -> str:
    """The text of a descendant, in any namespace."""
    return element.findtext("/".join("{*}" + tag for tag in path), "").strip()
