"""What holds for every layout of every task."""

import contextlib
import random
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taskkit import UserError

SAVED = [
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: text.replace("\n", "\n\n").rstrip().encode(),
]
ROUNDS = 20
PIECES = [
    *'\t\n ,;"\\/[]{}<>&-.\0\xa0\u2028²٣',
    "null",
    "true",
    "1e999",
    "nan",
    "9" * 40,
    "[" * 2000,
]
PIECES += ["[]", "{}", '""', "\\ud800", "x" * 300, "a.png", "-1", "0"]


def assert_same(found, clean):
    assert len(found.arrays) == 4 and not found.problems.lines()
    np.testing.assert_equal((found.arrays, found.derived), (clean.arrays, clean.derived))


@pytest.mark.slow
def test_labels_read_the_same_however_they_were_saved(data):
    clean = data.read()
    for save in SAVED:
        data.write({name: save(text) for name, text in data.texts.items()})
        assert_same(data.read(), clean)


def test_gbk_is_refused_until_named(data):
    clean = data.read()
    data.write({name: text.encode("gbk") for name, text in data.texts.items()})
    with pytest.raises(UserError, match=r"\.\w+:\d+: .*Global\.encoding"):
        data.read()
    assert_same(data.read(encoding="gbk"), clean)


def test_junk_is_passed_over(data, caplog):
    clean = data.read()
    for folder in {Path(), *(Path(name).parent for name in [*data.files, *data.paths])}:
        data.write({folder / name: b"\xff\0" for name in (".DS_Store", "Thumbs.db", "._a.png")})
        data.write({folder / "LICENSE.txt": "1,2,9,2,9,7,1,7,terms"})
    for copy in "__MACOSX", ".ipynb_checkpoints":
        data.write({f"{copy}/{name}": content for name, content in data.files.items()})
    assert_same(data.read(), clean)
    assert "Not used" not in caplog.text


@pytest.mark.parametrize("prefix", ["img\\", "D:\\old\\img\\", "/home/someone/set/img/"])
def test_paths_from_other_systems_are_found(listed, prefix):
    clean = listed.read()
    listed.write(listed.label([path.replace("img/", prefix) for path in listed.paths]))
    assert_same(listed.read(), clean)


def test_when_every_path_is_wrong_one_is_shown(listed):
    listed.write(listed.label([f"gone/{number}.png" for number in range(4)]))
    with pytest.raises(UserError, match=r"tried \S*gone/0\.png"):
        listed.read()


def test_every_kind_of_image_reaches_the_network_as_its_rgb_twin(data):
    grey = data.pixels[0][..., 0]
    for path in data.paths:
        Image.fromarray(grey).convert("RGB").save(f"data/{path}", "PNG")
    clean, turned = data.read(), Image.Exif()
    turned[0x0112] = 6
    kinds = [
        (Image.fromarray(grey).convert("RGBA").convert("LA"), {"format": "PNG"}),
        (Image.fromarray(grey).convert("CMYK"), {"format": "TIFF"}),
        (Image.fromarray(grey.astype(np.uint16) * 257), {"format": "PNG"}),
        (Image.fromarray(np.rot90(grey)).convert("P"), {"format": "PNG", "exif": turned}),
    ]
    for path, (image, options) in zip(data.paths, kinds, strict=True):
        image.save(f"data/{path}", **options)
    found = data.read()
    # The 16-bit image's lost bits are counted, and nothing else is.
    causes = found.problems.causes
    found.problems.causes = {cause: causes[cause] for cause in causes if "deep image" not in cause}
    assert_same(found, clean)


@pytest.mark.parametrize(("kept", "cause"), [(0, "empty"), (200, "truncated")])
def test_a_damaged_image_is_named_and_many_are_refused(data, kept, cause):
    first, second = (Path("data", path) for path in data.paths[:2])
    first.write_bytes(first.read_bytes()[:kept])
    found = data.read()
    line, *rest = found.problems.lines()
    assert all("never learned. First: 狗" in other for other in rest)  # its only image
    assert len(found.arrays) == 3 and cause in line and "a.png" in line
    second.write_bytes(second.read_bytes()[:kept])
    with pytest.raises(UserError, match="(?s)2 of 4 .*max_bad_ratio"):
        data.read()


def test_a_missing_image_is_named(data, caplog):
    Path("data/img/b.png").unlink()
    found = data.read()
    assert len(found.arrays) == 3
    assert any(name in caplog.text for name in ("b.png", "b.txt", "b.xml"))


@pytest.mark.slow
def test_damaged_labels_are_read_or_refused(data):
    """Any other exception fails the test. What is read must be fit to train on."""
    rng = random.Random(0)
    for _ in range(ROUNDS):
        name = rng.choice(sorted(data.texts))
        text = data.texts[name]
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 1, 4, 30]) :]
        data.write(data.texts | {name: text})
        with contextlib.suppress(UserError):
            for sample in data.read().arrays:
                assert all(np.isfinite(array).all() for array in sample.values())
