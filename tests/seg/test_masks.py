"""How stored values become classes, and what is refused before step 1."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taskkit import UserError
from taskkit_plugins.vision.formats.legend import read_legend

BLACK, RED, GREEN, WHITE = (0, 0, 0), (128, 0, 0), (0, 128, 0), (255, 255, 255)


@pytest.fixture
def data(save):
    def data(mask, labels=None):
        for name in "abc":
            save(f"images/{name}.jpg")
            save(f"masks/{name}.png", mask)
        if labels:
            save("labels.txt", labels)

    return data


@pytest.mark.parametrize(
    ("stored", "labels", "settings", "classes", "indices"),
    [
        ((0, 1, 2, 255), None, {}, "0 1 2", (0, 1, 2, 255)),
        ((1, 2, 3), None, {}, "1 2 3", (0, 1, 2)),
        ((1, 2, 3), "yes\nno\n010", {}, "yes no 010", (0, 1, 2)),
        ((0, 2), "a\nb\nc", {}, "a b c", (0, 2)),
        ((0, 255), None, {}, "0 255", (0, 1)),
        ((0, 255), "field\nroad", {}, "field road", (0, 1)),
        ((0, 255), "road", {}, "background road", (0, 1)),
        ((0, 255), "255 road\n0 field", {}, "road field", (1, 0)),
        ((0, 1), "road", {}, "background road", (0, 1)),
        ((0, 1, 2), "a\nb", {}, "a b", (0, 1, 255)),
        ((0, 1, 2), None, {"label_list": 2}, "0 1", (0, 1, 255)),
        ((0, 1, 2), "a\nb", {"ignore_index": 0}, "a b", (255, 0, 1)),
        ((0, 1, 2), "a\nb\nunlabelled", {"ignore_index": 2}, "a b", (0, 1, 255)),
        (
            (0, 1, 7, 9),
            None,
            {"ignore_index": [7, 9], "label_list": ["x", "y"]},
            "x y",
            (0, 1, 255, 255),
        ),
        ((90, 5, 1), "1 a\n5 b\n90 c", {}, "a b c", (2, 1, 0)),
        ((0, 128, 255), None, {"mask_values": [0, 255, 128]}, "0 255 128", (0, 2, 1)),
        ((RED, BLACK, WHITE), None, {}, "#000000 #800000 #ffffff", (1, 0, 2)),
        ((RED, GREEN), "tree 0 128 0\nroof 128 0 0", {}, "tree roof", (1, 0)),
        ((RED, BLACK), "field\nroad", {}, "field road", (1, 0)),
        ((BLACK, WHITE), None, {}, "0 255", (0, 1)),
        (((0, 0, 0), (2, 2, 2), (1, 1, 1)), None, {}, "0 1 2", (0, 2, 1)),
        (((9, 9, 9, 0), (255, 255, 255, 255)), None, {}, "0 255", (0, 1)),
        (
            (RED, GREEN, WHITE),
            "a\nb",
            {"mask_values": ["#800000", "#008000"], "ignore_index": "#FFFFFF"},
            "a b",
            (0, 1, 255),
        ),
    ],
)
def test_values_become_classes(data, read, stripes, stored, labels, settings, classes, indices):
    data(stripes(*stored), labels)
    job, mask = read(**settings)
    assert job.derived["classes"] == classes.split()
    assert mask.dtype == np.uint8 and (mask == stripes(*indices)).all()


@pytest.mark.parametrize("dtype", [bool, np.uint16])
def test_other_bit_depths(data, read, stripes, dtype):
    data(stripes(0, 1, dtype=dtype))
    assert (read()[1] == stripes(0, 1)).all()


def test_a_palette_is_read_as_indices(data, read, save, stripes, caplog):
    image = Image.fromarray(stripes(0, 1, 2))
    image.putpalette([*WHITE, *RED, *GREEN])
    data(image)
    assert (read()[1] == stripes(0, 1, 2)).all() and "several colours" not in caplog.text

    image.putpalette([*WHITE, *GREEN, *RED])
    save("masks/a.png", image)
    read()
    assert "index 1 has several colours" in caplog.text
    assert (read(mask_values=["#ffffff", "#800000", "#008000"])[1] == stripes(0, 2, 1)).all()


def test_a_black_mask_among_colour_masks(data, read, save, stripes):
    data(stripes(BLACK, RED))
    save("masks/a.png", stripes(0))
    assert not read()[1].any()


def test_void_stored_as_the_class_count_is_explained(data, read, stripes, caplog):
    data(stripes(0, 1, 1, 2), "a\nb")
    job, _ = read()
    assert "The value 2 is read as void" in caplog.text and "25.0% of the pixels" in caplog.text
    assert job.derived["class_shares"] == [0.25, 0.5]


@pytest.mark.parametrize(
    ("stored", "labels", "message"),
    [
        ((0, 1, 7), "a\nb", r"b\.png holds the value 7, .*ignore_index"),
        ((0, 1, 77), None, r"b\.png holds the value 77, .*mask_values=\[0, 1, 77\]"),
        ((RED, GREEN), "a\nb\nc", r"b\.png is a colour mask.*Global\.mask_values"),
    ],
)
def test_a_value_out_of_range_is_refused(data, read, save, stripes, stored, labels, message):
    data(stripes(0, 1), labels)
    save("masks/b.png", stripes(*stored))
    with pytest.raises(UserError, match=message):
        read()


def test_the_validation_masks_are_checked_too(save, read, stripes):
    for split, last in ("train", 1), ("val", 9):
        save(f"{split}/images/a.jpg")
        save(f"{split}/masks/a.png", stripes(0, last))
    with pytest.raises(UserError, match=r"val/masks/a\.png holds the value 9"):
        read()


@pytest.mark.parametrize("name", ["b.jpg", "b.png"])
def test_a_jpeg_mask_is_refused_whatever_its_name(data, read, save, stripes, name):
    data(stripes(0, 255))
    Path("data/masks/b.png").unlink()
    save(f"masks/{name}", stripes(0, 255, 0), format="JPEG")
    with pytest.raises(UserError, match=rf"{name} is a JPEG mask.*it holds 0, \d"):
        read()


def test_a_mask_of_another_size_is_refused(data, read, save, stripes):
    data(stripes(0, 1))
    save("masks/c.png", stripes(0, 1)[:6])
    with pytest.raises(UserError, match=r"c\.png is 16x6, but its image is 16x12"):
        read()


def test_a_mask_belongs_to_the_upright_image(data, read, save, stripes):
    data(stripes(0, 1))
    exif = Image.Exif()
    exif[0x0112] = 6
    save("images/a.jpg", np.zeros((16, 12, 3), np.uint8), exif=exif)
    assert (read()[1] == stripes(0, 1)).all()


def test_smoothed_or_uniform_masks_are_refused(data, read, save, stripes):
    data(stripes(0))
    with pytest.raises(UserError, match="hold 1 of 1"):
        read()
    save("masks/a.png", np.arange(63, 255, dtype=np.uint8).reshape(12, 16))
    save("train.txt", "".join(f"images/{name}.jpg masks/{name}.png\n" for name in "abc"))
    with pytest.raises(UserError, match=r"a\.png: .*smooth resizing"):
        read()


def test_a_damaged_mask_is_counted(data, read, stripes, caplog):
    data(stripes(0, 1))
    Path("data/masks/b.png").write_bytes(b"")
    read()
    assert "1 x the mask file is empty" in caplog.text and "b.png" in caplog.text


@pytest.mark.parametrize(
    ("text", "numbers", "coloured"),
    [
        ("\ufeff__ignore__\r\nsky \r\n\r\nside walk", [], False),
        ("3 sky\n7\tside walk", [3, 7], False),
        ("sky: 3\nside walk: 7", [3, 7], False),
        ("Pixel Value, Class\n3, sky\n7, side walk", [3, 7], False),
        ('name,r,g,b\nsky,128,0,0\n"side walk",0,128,0', [], True),
        ("b;g;r;name;note\n0;0;128.0;sky;x\n0;128;0;side walk", [], True),
        ("128 0 0\tsky\n0 128 0\tside walk", [], True),
        ("# label:color_rgb:parts:actions\nsky:128,0,0::\nside walk:0,128,0::", [], True),
        ("3;sky;128;0;0\n7;side walk;0;128;0", [3, 7], True),
    ],
)
def test_labels_files(text, numbers, coloured):
    Path("labels.txt").write_text(text, "utf-8")
    legend = read_legend(Path("labels.txt"))
    assert (legend.names, legend.numbers) == (["sky", "side walk"], numbers)
    assert legend.colours == ["#800000", "#008000"] * coloured


def test_a_number_may_be_part_of_a_name():
    Path("labels.txt").write_text("class 1\nclass 2")
    assert read_legend(Path("labels.txt")).names == ["class 1", "class 2"]


@pytest.mark.parametrize(
    "text", ["a\na", "0 a\n0 b", "a\nb,1,2,3", "a 0 0 0\nb 0 0 300", "id,name\n,a"]
)
def test_a_faulty_labels_file_is_refused_by_line(text):
    Path("labels.txt").write_text(text)
    with pytest.raises(UserError, match=r"labels\.txt:2"):
        read_legend(Path("labels.txt"))


def test_the_remedy_for_scattered_values_can_keep_void(save, stripes, read):
    for name in "ab":
        save(f"images/{name}.jpg")
        save(f"masks/{name}.png", stripes(0, 15, 255))
    with pytest.raises(UserError, match=r"or \[0, 15\] if 255 marks void"):
        read()
