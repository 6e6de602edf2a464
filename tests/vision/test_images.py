import io
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from taskkit import BadSample, Context, UserError
from taskkit_plugins.vision import ImageTask
from taskkit_plugins.vision.images import decode, probe
from taskkit_plugins.vision.transforms import DecodeImage, NormalizeImage, ToCHWImage

NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def context(mode="train"):
    return Context(np.random.default_rng(0), mode)


def palette():
    image = Image.new("P", (6, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("data", "bgr"),
    [
        (encoded(Image.new("RGB", (6, 4), (10, 20, 30))), (30, 20, 10)),
        (encoded(Image.new("L", (6, 4), 70)), (70, 70, 70)),
        (encoded(Image.new("1", (6, 4), 1), "TIFF"), (255, 255, 255)),
        (encoded(Image.new("RGBA", (6, 4), (0, 0, 0, 0))), (255, 255, 255)),
        (encoded(Image.new("RGBA", (6, 4), (255, 0, 0, 102))), (153, 153, 255)),
        (encoded(Image.new("LA", (6, 4), (0, 51))), (204, 204, 204)),
        (encoded(palette()), (30, 20, 10)),
        (encoded(palette(), transparency=1), (255, 255, 255)),
        (encoded(Image.new("CMYK", (6, 4), (255, 0, 0, 0)), "JPEG"), (255, 255, 0)),
        (encoded(Image.new("I;16", (6, 4), 100 * 257)), (100, 100, 100)),
        (encoded(Image.new("F", (6, 4), 0.2), "TIFF"), (51, 51, 51)),
        (np.full((4, 6), 9, np.uint8), (9, 9, 9)),
        (np.full((4, 6, 4), (1, 2, 3, 255), np.uint8), (1, 2, 3)),
    ],
    ids=lambda value: "image" if not isinstance(value, tuple) else str(value),
)
def test_every_kind_of_image_becomes_bgr(data, bgr):
    image = decode(data)
    assert (image.shape, image.dtype, probe(data)) == ((4, 6, 3), np.uint8, (4, 6))
    assert (image == bgr).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_exif_rotation_is_applied(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(Image.fromarray(NOISE), kind, exif=exif)
    assert probe(data) == (60, 40)
    assert (decode(data) == np.rot90(decode(data, ignore_orientation=True), -1)).all()


@pytest.mark.parametrize("read", [decode, probe])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "WEBP"])
def test_unreadable_files_are_named(tmp_path, read, kind):
    path = tmp_path / "页面.img"
    with pytest.raises(BadSample, match="页面.img.*missing"):
        read(path)
    data = encoded(Image.fromarray(NOISE), kind)
    for content, cause in [
        (b"", "empty"),
        (data[: len(data) // 2], "damaged"),
        (b"hi", "no image"),
    ]:
        path.write_bytes(content)
        with pytest.raises(BadSample, match=f"页面.img.*{cause}"):
            read(path)
    path.write_bytes(data + (b"trailing bytes" if kind == "JPEG" else b""))
    assert decode(path).shape[:2] == probe(path) == (40, 60)


def claiming(width, height):
    """A tiny PNG whose header gives another size."""
    data = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    assert probe(claiming(7000, 5000)) == (5000, 7000)
    for read in (decode, probe):
        with pytest.raises(UserError, match="150 million pixels"):
            read(claiming(side, side))


def test_a_float_array_is_refused():
    with pytest.raises(BadSample, match="float64"):
        decode(np.zeros((4, 4, 3)))


def test_fused_normalising_equals_the_formula():
    normalize = NormalizeImage(1 / 255, (0.1, 0.2, 0.3), (0.5, 0.6, 0.7), "hwc")
    expected = ((NOISE / 255 - (0.1, 0.2, 0.3)) / (0.5, 0.6, 0.7)).transpose(2, 0, 1)
    apart = ToCHWImage()(normalize({"image": NOISE}, context()), context())["image"]
    fused = normalize.fuse(ToCHWImage())({"image": NOISE}, context())["image"]
    assert fused.dtype == np.float32
    assert np.array_equal(fused, apart)
    assert np.allclose(fused, expected, atol=1e-6)
    with pytest.raises(UserError, match="order"):
        NormalizeImage(order="chw")({"image": NOISE}, context())


def test_the_cache_keeps_to_its_size_and_out_of_pickles(tmp_path):
    step = DecodeImage("BGR", cache_mb=1)
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for path in paths:
        Image.new("L", (500, 500)).save(path)
    first, again = ([step({"image": p}, context())["image"] for p in paths] for _ in range(2))
    assert first[0] is again[0] and not first[0].flags.writeable
    assert first[1] is not again[1]
    assert len(pickle.dumps(step)) < 1000


def test_inputs_are_files_folders_and_arrays(tmp_path):
    for name in ["b.JPG", "sub/a.png", "notes.txt", "._b.JPG", "__MACOSX/c.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    task = ImageTask()
    sources = [sample["meta"]["source"] for sample in task.read_inputs(tmp_path)]
    assert sources == [str(tmp_path / "b.JPG"), str(tmp_path / "sub/a.png")]
    assert np.array_equal(next(task.read_inputs(NOISE))["image"], NOISE)
    (tmp_path / "empty").mkdir()
    for item, cause in [("nope.png", "no such"), ("empty", "no images"), (3, "int")]:
        with pytest.raises(UserError, match=cause):
            list(task.read_inputs(item))
