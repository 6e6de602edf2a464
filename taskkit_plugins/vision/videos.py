"""The frames of a video, as samples to predict from."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import BadSample, Sample, UserError, counted
from taskkit_plugins.vision.geometry import quarter_turns
from taskkit_plugins.vision.images.files import require_fit, stream
from taskkit_plugins.vision.images.sources import Deferred

VIDEO = r".*\.(mp4|m4v|mov|avi|mkv|webm|mpe?g|m2?ts|ts|wmv|flv)"
# No playlist is among these, so a file cannot make FFmpeg open another file or an address.
_CONTAINERS = {"format_whitelist": "mov,mp4,avi,matroska,webm,mpeg,mpegts,asf,flv"}
_SLACK_FRAMES = 1.5


def is_video(path: Path) -> bool:
    return bool(re.fullmatch(VIDEO, path.name, re.IGNORECASE | re.DOTALL))


def frames_of(path: Path) -> Iterator[Sample]:
    """Yield each frame with its `frame` number, from 0, and its `time` in seconds.

    A video that is cut off or damaged gives the frames that it has, and then raises `BadSample`.
    """
    try:
        import av
    except ImportError:
        raise UserError(f"{path}: reading a video needs a package: pip install av") from None
    with stream(path) as file:
        try:
            container = av.open(file, container_options=_CONTAINERS, metadata_errors="replace")
        except (av.FFmpegError, OSError):
            raise BadSample(
                "the file is no video, or is cut off before its index; copy it again"
            ) from None
        with container:
            if not container.streams.video:
                raise BadSample("the file holds no pictures, only sound or data")
            yield from _frames(path, container, container.streams.video[0], av.FFmpegError)


def _frames(path: Path, container: Any, video: Any, fault: type[Exception]) -> Iterator[Sample]:
    require_fit(video.width, video.height)
    period = 1 / float(video.average_rate or video.guessed_rate or 25)
    count, damaged, start, end = 0, 0, None, 0.0
    for frame in _decoded(container, video, fault):
        if frame is None:
            damaged += 1
            continue
        # Without times of its own, as in AVI, a frame comes one period after the last.
        timed = frame.time is not None and container.format.name != "avi"
        start = frame.time if start is None and timed else start
        time = frame.time - start if timed else end
        end = time + (
            float(frame.duration * frame.time_base) if timed and frame.duration else period
        )
        meta = {"source": f"{path} frame {count}", "stem": f"{path.stem[:48]}-frame{count}"}
        place = {"video": str(path), "frame": count, "time": round(time, 3)}
        image = Deferred(partial(_pixels, frame), 3 * frame.width * frame.height)
        yield {"image": image, "meta": meta | place}
        count += 1
    stated = _stated_seconds(container, video, period)
    if (
        stated - (end + (start or 0) * (video.duration is None)) > _SLACK_FRAMES * period
        or not count
    ):
        raise BadSample(
            f"the video is cut off after {counted(count, 'frame')}, at {end:.1f} of its "
            f"{stated:.1f} seconds; copy it again"
        )
    if damaged:
        raise BadSample(f"the video is damaged in {counted(damaged, 'place')}, which lack frames")


def _decoded(container: Any, video: Any, fault: type[Exception]) -> Iterator[Any]:
    """Yield the frames, and None for each part that cannot be decoded."""
    try:
        for packet in container.demux(video):
            try:
                yield from [None] if packet.is_corrupt else packet.decode()
            except fault:
                yield None
    except fault:
        yield None


def _stated_seconds(container: Any, video: Any, period: float) -> float:
    if container.format.name == "avi":  # whose duration FFmpeg guesses from the file's size
        return float(video.frames * period)
    if video.duration is not None:
        return float(video.duration * video.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):([\d.]+)", video.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0.0


def _pixels(frame: Any) -> np.ndarray:
    """As BGR, turned as a player would show it."""
    return quarter_turns(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
