"""Predicting from a video."""

import json
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import taskkit
from taskkit import BadSample
from taskkit.cli import main
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.videos import frames_of


def film(name, count=40, codec="libx264", **options):
    """Ten frames a second, of a red disc that moves right."""
    rng = np.random.default_rng(0)
    with av.open(name, "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        stream.width, stream.height = 96, 64
        for number in range(count):
            image = rng.integers(110, 140, (64, 96, 3), np.uint8)
            cv2.circle(image, (24 + number, 32), 14, (30, 30, 230), -1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return Path(name)


KINDS = {"a.mp4": {"movflags": "faststart"}, "a.mkv": {}, "a.AVI": {"codec": "mpeg4"}}
KINDS |= {"a.webm": {"codec": "libvpx"}}


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_off_video_gives_the_frames_that_it_has_and_says_so(name):
    path = film(name, **KINDS[name])
    whole = list(frames_of(path))
    assert [sample["meta"]["time"] for sample in whole] == [at / 10 for at in range(40)]
    assert decode(whole[30]["image"])[32, 54].tolist() == pytest.approx([30, 30, 230], abs=40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    some = []
    with pytest.raises(BadSample, match="cut off after .* of its 4.0 seconds") as caught:
        some.extend(frames_of(path))
    assert 3 < len(some) < 40 and f"after {len(some)} frames" in str(caught.value)


def test_a_playlist_or_a_video_without_its_index_is_refused():
    path = film("a.mp4")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    Path("cut.mp4").write_bytes(path.read_bytes()[:2000])
    for name in "list.mp4", "cut.mp4":
        with pytest.raises(BadSample, match="no video, or is cut off before its index"):
            next(frames_of(Path(name)))


def test_predict_streams_a_line_for_each_frame_and_draws_a_video(learned, capsys):
    run = learned("objdet_yolov3.yml")
    film("clip.mp4")
    cv2.imwrite("still.png", np.zeros((64, 64, 3), np.uint8))
    options = "--json", "--every", "8", "--draw", "."
    assert main(["predict", str(run.folder), "still.png", "clip.mp4", *options]) == 0
    still, *lines = map(json.loads, capsys.readouterr().out.splitlines())
    assert "frame" not in still and {line["input"] for line in lines} == {"clip.mp4"}
    assert [(line["frame"], line["time"]) for line in lines] == [
        (n, n / 10) for n in range(0, 40, 8)
    ]
    for line in lines:
        assert sum(line["boxes"][0][::2]) / 2 == pytest.approx(24 + line["frame"], abs=7)
    with av.open("clip-prediction.mp4") as drawn:
        assert [frame.time for frame in drawn.decode()] == [line["time"] for line in lines]


def test_any_image_task_takes_a_video_and_a_cut_one_ends_with_an_error(learned, capsys, caplog):
    run, path = learned("seg_unet.yml"), film("clip.mkv")
    assert [r["frame"] for r in taskkit.load(run).predict(path, every=15)] == [0, 15, 30]
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    assert main(["predict", str(run.folder), "clip.mkv", "--every", "9", "--draw", "out"]) == 2
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1].startswith("clip.mkv at 0.900 s\tbackground")
    assert "cut off after" in caplog.text + printed.err
    assert len(list(frames_of(Path("out/clip.mp4")))) == len(printed.out.splitlines())
    assert main(["predict", str(run.folder), "clip.mkv", "--every", "0"]) == 2
