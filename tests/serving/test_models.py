"""Real models behind the server: a task on images, one on text, and OCR."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

import taskkit
from taskkit.cli import main
from tests.lettering import write
from tests.models import eval_samples

pytestmark = pytest.mark.slow


def encoded(*images, kind="PNG", **options):
    first, *rest = (Image.fromarray(i[..., ::-1]) if hasattr(i, "shape") else i for i in images)
    first.save(file := io.BytesIO(), kind, save_all=True, append_images=rest, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def pictures(learned):
    return [sample["image"] for sample in eval_samples(learned("det_db.yml"), 4)]


@pytest.fixture(scope="module")
def detector(serve, learned):
    return serve(learned("det_db.yml").folder, "--max-megapixels", 1, "--max-pages", 2)


def test_many_clients_get_what_predict_prints(detector, learned, pictures, capsys):
    names, expected = [f"{number}.png" for number in range(len(pictures))], []
    for name, picture in zip(names, pictures, strict=True):
        Path(name).write_bytes(encoded(picture))
        assert main(["predict", str(learned("det_db.yml").folder), name, "--json"]) == 0
        expected.append(json.loads(capsys.readouterr().out))
    assert all(entry["boxes"] for [entry] in expected)

    def ask(name):
        return detector.post(files={"file": (name, Path(name).read_bytes())}).json()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, names * 2)) == expected * 2


def test_a_threshold_holds_for_one_request(detector, pictures):
    data = encoded(pictures[0])
    assert detector.post(data, "box_thresh=1").json()[0]["boxes"] == []
    [entry] = detector.post(data, "preview=true").json()
    drawn = Image.open(io.BytesIO(base64.b64decode(entry["preview"]["jpeg"])))
    assert entry["boxes"] and min(drawn.size) >= len(pictures[0])
    for query in ("box_thresh=2", "thresh=nan", "unclip_ratio=1e30", "name=EASTPostProcess"):
        assert detector.refusal(data, query).startswith(f"422 {query.partition('=')[0]}: ")


def test_a_request_cannot_name_a_file(detector, pictures):
    (path := detector.folder / "private.png").write_bytes(encoded(pictures[0]))
    assert "422 upload: the file is no image" in detector.refusal(bytes(path))
    assert "the file is no image" in detector.refusal(files={"file": (str(path), b"a")})
    assert detector.post(files={"file": (str(path), encoded(pictures[1]))}).ok
    assert path.read_bytes() == encoded(pictures[0])


def test_bad_and_huge_pictures_are_refused(detector, pictures):
    data, small, large = encoded(pictures[0]), Image.new("1", (8, 8)), Image.new("1", (1001, 1000))
    assert detector.refusal(data[: len(data) // 2]).startswith("422 upload: the image is truncated")
    assert detector.refusal(b"%PDF-1.7 and no more").startswith("422 upload: the file is damaged")
    for huge in (large, Image.new("1", (14_000, 14_000))):
        assert detector.refusal(encoded(huge)).startswith("413 upload: over the limit of 1 million")
    for kind in ("PDF", "TIFF"):
        assert len(detector.post(encoded(small, small, kind=kind)).json()) == 2
        assert "limit of 2 pages" in detector.refusal(encoded(small, small, small, kind=kind))
        assert detector.refusal(encoded(small, large, kind=kind)).startswith("413 upload page 2")


def test_ocr_answers_as_its_command_does(serve, learned, pictures, capsys):
    flags = ["--det", learned("det_db.yml").folder, "--rec", learned("rec_crnn.yml").folder]
    Path("a.tif").write_bytes(data := encoded(pictures[0], write("rgb brg")[0], kind="TIFF"))
    assert main(["ocr", *map(str, flags), "a.tif", "--json", "--angle", "0"]) == 0
    expected, server = json.loads(capsys.readouterr().out), serve("ocr", *flags)
    pages = server.post(query="angle=0&preview=true", files={"file": ("a.tif", data)}).json()
    assert any(page["text"] for page in expected)
    for page, right in zip(pages, expected, strict=True):
        assert page.items() >= right.items()
        assert page["preview"]["text"] == right["text"] and page["preview"]["jpeg"]
    [page, _] = server.post(data, "angle=0&box_thresh=1").json()
    assert page["text"] == "" and page["notes"] == {"no text was found on a page": 1}
    assert server.refusal(data, "angle=45").startswith("422 angle: Input should be 0, 90")
    assert server.refusal(b"words").startswith("422 upload: the file is no image")


def test_a_plugin_that_reads_text_files_is_served_as_it_is(serve):
    pytest.importorskip("taskkit_tagging")
    run = taskkit.train("tagging.yml", None, {"Global.max_steps": 1, "Global.use_visualdl": False})
    server = serve(run.folder.resolve())
    (path := server.folder / "private.txt").write_text("three secret words")
    entries = server.post(files={"file": ("a.txt", f"Kara left\r\n\r\n{path}")}).json()
    assert [entry["input"] for entry in entries] == ["a.txt:1", "a.txt:3"]
    assert [len(entry["tags"]) for entry in entries] == [2, 1]
    assert entries[0]["tags"] == taskkit.load(run).predict("Kara left")[0]["tags"]
    assert server.post(b"Kara", "preview=true").json()[0]["preview"]["jpeg"] is None
    assert server.refusal(b"\xe9").startswith("422 upload:1: not UTF-8 text")
    assert server.refusal(b"\n\n").startswith("422 upload: the file holds nothing")
    assert server.refusal(b"a " * 1001).startswith("413 upload:1: 2002 characters is over")
    assert not list(server.folder.glob("tmp/taskkit-upload-*"))
