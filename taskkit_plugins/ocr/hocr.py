"""Pages as hOCR 1.2, which is XHTML with each line's and word's place."""

import html
import re
from importlib.metadata import version
from typing import Any

import numpy as np

from taskkit import printable
from taskkit_plugins.ocr.results import Line, Page

HEAD = f"""\
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title>Text read by taskkit</title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="taskkit {version("taskkit")}"/>
<meta name="ocr-capabilities" content="ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_wconf"/>
</head>
<body>
"""
FOOT = "</body>\n</html>\n"


def page_element(page: Page, position: int) -> str:
    """`position` counts all pages from 1. Paragraphs are not found, so one holds every line."""
    name = re.sub(r'["%;\\]', lambda match: f"%{ord(match[0]):02X}", page.input)
    title = f'bbox 0 0 {page.width} {page.height}; ppageno {position - 1}; image "{name}"'
    content = "".join(_line(line, page) for line in page.lines)
    if content:
        whole = _bbox([point for line in page.lines for point in line.box], page)
        content = f'<p class="ocr_par" title="{whole}">\n{content}</p>'
        content = f'<div class="ocr_carea" title="{whole}">{content}</div>\n'
    return f'<div class="ocr_page" id="page_{position}" title="{_safe(title)}">\n{content}</div>\n'


def _line(line: Line, page: Page) -> str:
    words = (
        f'<span class="ocrx_word" title="{_bbox(word.box, page)}; '
        f'x_wconf {100 * word.confidence:.0f}">{_safe(word.text)}</span>'
        for word in line.words
    )
    title = _bbox(line.box, page)
    title += f"; textangle {angle}" if (angle := line.regions[0].angle) else ""
    return f'<span class="ocr_line" title="{title}">{" ".join(words)}</span>\n'


def _bbox(points: Any, page: Page) -> str:
    inside = np.clip(points, 0, (page.width, page.height))
    corners = *np.floor(inside.min(axis=0)), *np.ceil(inside.max(axis=0))
    return "bbox " + " ".join(str(int(value)) for value in corners)


def _safe(text: str) -> str:
    """XML can hold no control character, and neither of the last two of the basic plane."""
    return html.escape(re.sub("[\ufffe\uffff]", "\ufffd", printable(text)))
