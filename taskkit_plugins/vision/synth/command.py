"""The `taskkit synth` command."""

import argparse
import json
import sys
from pathlib import Path

from taskkit import UserError
from taskkit_plugins.arguments import Within, require_empty


def synth(argv: list[str]) -> None:
    """Write generated words, lines or pages as a folder that --data reads."""
    args = _parser().parse_args(argv)
    require_empty(args.out)

    import cv2
    import numpy as np
    from rich.console import Console
    from rich.progress import track

    from taskkit_plugins.vision.synth.pages import SyntheticPages
    from taskkit_plugins.vision.synth.text import SyntheticText
    from taskkit_plugins.vision.text import read_dictionary

    keys = "seed", "count", "fonts", "words", "degrade", "encoding"
    shared = {key: getattr(args, key) for key in keys}
    shared["characters"] = read_dictionary(args.dict, args.encoding) if args.dict else None
    dataset: SyntheticPages | SyntheticText
    if args.kind == "pages":
        dataset = SyntheticPages(size=args.size, **shared)
    else:
        max_words = 5 if args.kind == "lines" else 1
        dataset = SyntheticText(max_words=max_words, max_text_length=args.max_length, **shared)

    rng, console = np.random.default_rng(args.seed), Console(stderr=True)
    held_out = max(args.count // 10, 1)
    try:
        (args.out / "images").mkdir(parents=True)
        for split, count in (("train", args.count), ("val", held_out)):
            lines = []
            quiet = not sys.stderr.isatty()
            for index in track(range(count), split, console=console, disable=quiet):
                sample = dataset.draw(rng) if split == "train" else dataset[index]
                name, label = f"images/{split}_{index:06d}.png", sample["label"]
                (args.out / name).write_bytes(cv2.imencode(".png", sample["image"])[1].tobytes())
                if args.kind == "pages":
                    label = json.dumps(label, ensure_ascii=False)
                lines.append(f"{name}\t{label}\n")
            (args.out / f"{split}.txt").write_text("".join(lines), encoding="utf-8")
    except OSError as error:
        raise UserError(f"{args.out}: cannot write here ({error.strerror}).") from None
    print(
        f"Wrote {args.count} training and {held_out} validation {args.kind}. "
        f"Train on them with --data {args.out}",
        file=sys.stderr,
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="taskkit synth", description=synth.__doc__)
    add = parser.add_argument
    add("kind", choices=["words", "lines", "pages"], help="pages are for detection")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--count", type=Within(1, 10**9), default=1000, help="training images (%(default)s)")
    add("--fonts", type=Path, nargs="+", metavar="PATH", help="font files or folders")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--words", type=Path, metavar="FILE", help="a word or phrase per line")
    source.add_argument("--dict", type=Path, metavar="FILE", help="a character per line")
    add("--encoding", help="of that file, if not UTF-8")
    add("--max-length", type=Within(1, 1000), default=25, help="of a word or line (%(default)s)")
    add("--size", type=Within(32, 8192), default=640, help="side of a page (%(default)s)")
    add("--degrade", type=Within(0.0, 1.0), default=0.5, help="wear, 0 to 1 (%(default)s)")
    add("--seed", type=Within(0, 2**32), default=0)
    return parser


synth.parser = _parser  # type: ignore[attr-defined]  # for shell completion
