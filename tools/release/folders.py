"""Write small data sets, which take seconds to learn, in each label layout. Uses no taskkit."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import lmdb
import numpy as np

CLASSES = {"red": (40, 40, 220), "green": (40, 200, 40), "蓝": (220, 60, 40)}
BARS = {"a": slice(1, 5), "b": slice(6, 10), "é": slice(11, 15), "d": slice(1, 15)}
Box = tuple[int, int, int, int]
Files = Iterator[tuple[str, str | bytes]]


@dataclass
class Picture:
    name: str
    pixels: np.ndarray
    objects: list[tuple[str, Box]]

    @property
    def label(self) -> str:
        return self.objects[0][0]

    @property
    def path(self) -> str:
        return f"images/{self.name}.png"


def word(rng: np.random.Generator, name: str) -> Picture:
    """A text in a toy script, where each letter is a bar at its own height."""
    text = "".join(rng.permutation(list(BARS))[: rng.integers(2, 5)])
    pixels = rng.integers(150, 170, (16, 12 * len(text), 3), np.uint8)
    for at, letter in enumerate(text):
        pixels[BARS[letter], 12 * at + 2 : 12 * at + 9] = 0
    return Picture(name, pixels, [(text, (0, 0, 12 * len(text), 16))])


def page(rng: np.random.Generator, name: str) -> Picture:
    """Three words, of which some are don't-care."""
    pixels, objects = rng.integers(235, 256, (90, 100, 3), np.uint8), []
    for top in rng.integers(2, 8, 3) + [0, 30, 60]:
        [(text, (_, _, width, height))] = (drawn := word(rng, "")).objects
        left, top = int(rng.integers(2, 50)), int(top)
        pixels[top : top + height, left : left + width] = drawn.pixels
        text = "###" if rng.random() < 0.1 else text
        objects.append((text, (left, top, left + width, top + height)))
    return Picture(name, pixels, objects)


def scene(rng: np.random.Generator, name: str, count: int = 2) -> Picture:
    """Coloured rectangles, side by side."""
    pixels, objects = rng.integers(90, 130, (56, 40 * count, 3), np.uint8), []
    for at in range(count):
        kind = list(CLASSES)[rng.integers(3)]
        left, top, width, height = rng.integers([1, 1, 18, 20], [9, 18, 30, 36]).tolist()
        left += 40 * at
        pixels[top : top + height, left : left + width] = CLASSES[kind]
        objects.append((kind, (left, top, left + width, top + height)))
    return Picture(name, pixels, objects)


def thing(rng: np.random.Generator, name: str) -> Picture:
    return scene(rng, name, 1)


def png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def lines(rows: Iterable[str]) -> str:
    return "".join(f"{row}\n" for row in rows)


def corners(box: Box) -> list[list[int]]:
    left, top, right, bottom = box
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def images(pictures: list[Picture]) -> Files:
    for picture in pictures:
        yield picture.path, png(picture.pixels)


def listed(form: str, name: str = "gt.txt", heading: str = "") -> Callable[[list[Picture]], Files]:
    def write(pictures: list[Picture]) -> Files:
        yield from images(pictures)
        yield name, heading + lines(form.format(p.path, p.label) for p in pictures)

    return write


def regions(pictures: list[Picture]) -> Files:
    def label(picture: Picture) -> str:
        found = [{"transcription": text, "points": corners(box)} for text, box in picture.objects]
        return json.dumps(found, ensure_ascii=False)

    yield from images(pictures)
    yield "gt.txt", lines(f"{picture.path}\t{label(picture)}" for picture in pictures)


def icdar(pictures: list[Picture]) -> Files:
    yield from images(pictures)
    for picture in pictures:
        rows = (",".join([*map(str, np.ravel(corners(box))), t]) for t, box in picture.objects)
        yield f"gt/gt_{picture.name}.txt", lines(rows)


def icdar_2013(pictures: list[Picture]) -> Files:
    yield from images(pictures)
    for picture in pictures:
        rows = ('{} {} {} {} "{}"'.format(*box, text) for text, box in picture.objects)
        yield f"images/{picture.name}.txt", lines(rows)


def labelme(pictures: list[Picture]) -> Files:
    yield from images(pictures)
    for picture in pictures:
        shapes = [
            {"label": label, "shape_type": "polygon", "points": corners(box)}
            if at % 2
            else {"label": label, "shape_type": "rectangle", "points": corners(box)[::2]}
            for at, (label, box) in enumerate(picture.objects)
        ]
        height, width = picture.pixels.shape[:2]
        document = {"shapes": shapes, "imagePath": f"{picture.name}.png", "imageData": None}
        document |= {"imageHeight": height, "imageWidth": width}
        yield f"images/{picture.name}.json", json.dumps(document)


def database(pictures: list[Picture]) -> Files:
    """The keys and values of an LMDB database."""
    yield "num-samples", str(len(pictures))
    for number, picture in enumerate(pictures, 1):
        yield f"image-{number:09}", png(picture.pixels)
        yield f"label-{number:09}", picture.label


def class_folders(pictures: list[Picture]) -> Files:
    for picture in pictures:
        yield f"{picture.label}/{picture.name}.png", png(picture.pixels)


def mask_folders(pictures: list[Picture], coloured: bool = False) -> Files:
    yield from images(pictures)
    for picture in pictures:
        mask = np.zeros(picture.pixels.shape[: 2 + coloured], np.uint8)
        for kind, (left, top, right, bottom) in picture.objects:
            value = CLASSES[kind] if coloured else 1 + sorted(CLASSES).index(kind)
            mask[top:bottom, left:right] = value
        if not coloured:
            mask[0] = 255
        yield f"masks/{picture.name}.png", png(mask)


def colour_masks(pictures: list[Picture]) -> Files:
    return mask_folders(pictures, coloured=True)


def mask_list(pictures: list[Picture]) -> Files:
    yield from mask_folders(pictures)
    yield "gt.txt", lines(f"{picture.path} masks/{picture.name}.png" for picture in pictures)


def voc(pictures: list[Picture]) -> Files:
    form = (
        "<object><name>{}</name><difficult>{:d}</difficult><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
        "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    yield from images(pictures)
    for picture in pictures:
        objects = lines(form.format(kind, box[1] == 5, *box) for kind, box in picture.objects)
        yield f"Annotations/{picture.name}.xml", f"<annotation>\n{objects}</annotation>\n"


def coco(pictures: list[Picture]) -> Files:
    ids = dict(zip(sorted(CLASSES), (1, 5, 90), strict=True))
    objects = [
        {"image_id": at, "category_id": ids[kind], "bbox": [x, y, right - x, bottom - y]}
        | {"iscrowd": int(y == 5)}
        for at, picture in enumerate(pictures)
        for kind, (x, y, right, bottom) in picture.objects
    ]
    document = {
        "images": [{"id": at, "file_name": picture.path} for at, picture in enumerate(pictures)],
        "categories": [{"id": number, "name": kind} for kind, number in ids.items()],
        "annotations": objects,
    }
    yield from images(pictures)
    yield "instances.json", json.dumps(document)


def yolo(pictures: list[Picture]) -> Files:
    yield from images(pictures)
    for picture in pictures:
        rows, sides = [], picture.pixels.shape[1::-1]
        for kind, box in picture.objects:
            start, end = np.reshape(box, (2, 2)) / sides
            numbers = [sorted(CLASSES).index(kind), *(start + end) / 2, *end - start]
            rows.append(" ".join(f"{number:g}" for number in numbers))
        yield f"labels/{picture.name}.txt", lines(rows)


# A task's first layout is the one that its model learns from.
LAYOUTS = {
    "det-list": (page, regions),
    "det-icdar": (page, icdar),
    "det-icdar2013": (page, icdar_2013),
    "det-labelme": (page, labelme),
    "rec-list": (word, listed("{}\t{}")),
    "rec-words": (word, listed('{}, "{}"')),
    "rec-lmdb": (word, database),
    "rec-regions": (page, regions),
    "rec-icdar": (page, icdar),
    "rec-labelme": (page, labelme),
    "cls-folders": (thing, class_folders),
    "cls-list": (thing, listed("{} {}")),
    "cls-table": (thing, listed("{},{}", "gt.csv", "path,label\n")),
    "seg-folders": (scene, mask_folders),
    "seg-colours": (scene, colour_masks),
    "seg-list": (scene, mask_list),
    "seg-labelme": (scene, labelme),
    "objdet-voc": (scene, voc),
    "objdet-coco": (scene, coco),
    "objdet-yolo": (scene, yolo),
}
NAMES = {
    mask_folders: ("labels.txt", ["background", *sorted(CLASSES)]),
    mask_list: ("labels.txt", ["background", *sorted(CLASSES)]),
    colour_masks: (
        "class_dict.csv",
        ["name,r,g,b", "background,0,0,0"]
        + [f"{kind},{red},{green},{blue}" for kind, (blue, green, red) in sorted(CLASSES.items())],
    ),
    yolo: ("classes.txt", sorted(CLASSES)),
}
NAME_LISTS = ["det-icdar", "seg-folders", "objdet-voc"]
FOLDERS = [f"{layout}-{splits}" for layout in LAYOUTS for splits in ("whole", "split")]
FOLDERS += [f"{layout}-named" for layout in NAME_LISTS]


def write(folder: Path) -> None:
    """Write the one of `FOLDERS` that is `folder`'s name.

    `whole` is one set, of which taskkit holds a tenth out. `split` has a folder for each split,
    and `named` a list of names for each.
    """
    layout, _, splits = folder.name.rpartition("-")
    draw, label = LAYOUTS[layout]
    rng = np.random.default_rng(0)
    pictures = [draw(rng, f"{'Aa图'[number % 3]}{number}") for number in range(36)]
    parts = {"train": pictures[:24], "val": pictures[24:31], "test": pictures[31:]}
    for part, chosen in parts.items() if splits == "split" else [("", pictures)]:
        if label is database:
            (folder / part).mkdir(parents=True)
            with lmdb.open(str(folder / part)) as store, store.begin(write=True) as transaction:
                for key, value in label(chosen):
                    transaction.put(key.encode(), _bytes(value))
        else:
            _save(folder / part, label(chosen))
    if splits == "named":
        names = ((part, lines(p.name for p in chosen)) for part, chosen in parts.items())
        _save(folder / "ImageSets/Main", ((f"{part}.txt", text) for part, text in names))
    if label in NAMES:
        _save(folder, [(NAMES[label][0], lines(NAMES[label][1]))])


def write_inputs(folder: Path, task: str) -> None:
    """Unlabelled images to predict on, of sizes that need scaling and padding."""
    draw = next(draw for name, (draw, _) in LAYOUTS.items() if name.startswith(f"{task}-"))
    rng = np.random.default_rng(1)
    for at, (fx, fy) in enumerate([(1, 1), (1.27, 1.13), (0.83, 0.9)]):
        _save(folder, [(f"{at}.png", png(cv2.resize(draw(rng, "").pixels, None, fx=fx, fy=fy)))])


def _save(folder: Path, files: Iterable[tuple[str, str | bytes]]) -> None:
    for name, content in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_bytes(content))


def _bytes(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode()
