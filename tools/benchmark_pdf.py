"""Measure the peak memory of `taskkit ocr --format pdf` on a short and a long scanned PDF.

    python tools/benchmark_pdf.py [--pages 50 500] [FLAGS OF taskkit ocr]

Each page is a different grainy JPEG of about 400 KB with one line of text, so that the file is as
large as a real scan and is soon read. The texts repeat after 50 pages, since an engine's own memory
follows the largest batch that it has met. Linux only.
"""

import argparse
import io
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

TEXTS = 50


def write_scan(path: Path, pages: int) -> None:
    import numpy as np
    import pypdfium2 as pdfium
    from PIL import Image, ImageDraw

    grain = np.random.default_rng(0).integers(225, 256, (1100 + pages, 850), np.uint8)
    document = pdfium.PdfDocument.new()
    for number in range(pages):
        picture = Image.fromarray(grain[number : number + 1100])
        ImageDraw.Draw(picture).text((150, 300), f"Page {number % TEXTS + 1}", 0, font_size=120)
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=93)
        page, image = document.new_page(612, 792), pdfium.PdfImage.new(document)
        image.load_jpeg(jpeg, inline=True)
        image.set_matrix(pdfium.PdfMatrix().scale(612, 792))
        page.insert_obj(image)
        page.gen_content()
    document.save(path)


def pages_found(path: Path) -> int:
    """Count the pages whose text has their own number."""
    import pypdfium2 as pdfium

    texts = (page.get_textpage().get_text_bounded() for page in pdfium.PdfDocument(path))
    return sum(str(number % TEXTS + 1) in text for number, text in enumerate(texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--pages", type=int, nargs="+", default=[50, 500])
    args, flags = parser.parse_known_args()
    # A child's peak starts at its parent's, so the heavy work is done in another process.
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        scan, out = Path(folder, "scan.pdf"), Path(folder, "out.pdf")
        for pages in args.pages:
            pool.submit(write_scan, scan, pages).result()
            command = [sys.executable, "-m", "taskkit", "ocr", scan, "--format", "pdf"]
            _, status, usage = os.wait4(subprocess.Popen([*command, "--out", out, *flags]).pid, 0)
            if status:
                sys.exit("taskkit ocr failed")
            print(
                f"{pages} pages, {scan.stat().st_size / 1e6:.1f} MB in, "
                f"{out.stat().st_size / 1e6:.1f} MB out: peak {usage.ru_maxrss / 1024:.0f} MiB, "
                f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU; "
                f"{pool.submit(pages_found, out).result()} pages have their number as text",
                flush=True,
            )


if __name__ == "__main__":
    main()
