"""Where each sample's image and label lie in a tar file. The index is made once, and cached."""

import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from taskkit import Arrays, Cache, UserError
from taskkit_plugins.vision.discover.paths import is_image

MASK = r"(mask|seg|label)s?\.png"
ABSENT, SEVERAL = -1, -2
"""What stands in an index for the place of an image or label."""
_MOST_LABEL_BYTES = 1 << 16  # of a class or a text


def members_of(shard: Path) -> Iterator[tuple[str, str, tarfile.TarInfo, tarfile.TarFile]]:
    """Give each file's key, which is its path up to its name's first dot, and the rest of it."""
    try:
        with tarfile.open(shard, "r:") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps them all
                if member.size < 0 or archive.offset <= member.offset:
                    raise tarfile.ReadError("a size is negative")
                folder, slash, name = member.name.rpartition("/")
                stem, _, suffix = name.partition(".")
                if member.isreg() and not member.issparse() and stem:
                    yield folder + slash + stem, suffix.lower(), member, archive
            # The library takes a damaged or missing header for the end, which is marked by zeros.
            with shard.open("rb") as file:
                file.seek(archive.offset)
                if file.read(2 * tarfile.BLOCKSIZE) != bytes(2 * tarfile.BLOCKSIZE):
                    raise tarfile.ReadError(f"it is cut off or damaged at byte {archive.offset}")
    except (tarfile.TarError, OSError, ValueError, OverflowError, MemoryError) as error:
        raise UserError(
            f"{shard}: not a readable tar file ({error}). Copy it again, or unpack it if it is "
            "compressed."
        ) from None


def role_of(suffix: str, label: str) -> str | None:
    """Say whether a file is its sample's `image` or `label`. The latter's suffix fits `label`."""
    if re.fullmatch(label, suffix):
        return "label"
    return "image" if is_image(f"_.{suffix}") and not re.fullmatch(MASK, suffix) else None


def index_of(shard: Path, label: str, with_values: bool, cache: Cache) -> Arrays:
    """Give `keys`; the start and size of each `image` and `label`; and the `unused` suffixes.

    `with_values` reads the labels, for their distinct `values` and their checksum `crc`.
    """
    state = shard.stat()
    stamp = state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns
    key = Cache.key("tar", shard.resolve(), stamp, label, with_values)
    if not (index := cache.get(key)):
        cache.put(key, index := _scan(shard, label, with_values))
    return index


def _scan(shard: Path, label: str, with_values: bool) -> Arrays:
    samples: dict[str, dict[str, tuple[int, int]]] = {}
    unused, values, crc = set(), set(), 0
    for key, suffix, member, archive in members_of(shard):
        if not (role := role_of(suffix, label)):
            unused.add(suffix)
            continue
        found = samples.setdefault(key, {})
        found[role] = (SEVERAL, 0) if role in found else (member.offset_data, member.size)
        if role == "label" and with_values and archive.fileobj:
            archive.fileobj.seek(member.offset_data)
            value = archive.fileobj.read(min(member.size, _MOST_LABEL_BYTES))
            values.add(value)
            crc = zlib.crc32(value, crc)
    places = {
        role: np.array([found.get(role, (ABSENT, 0)) for found in samples.values()], np.int64)
        for role in ("image", "label")
    }
    return {role: rows.reshape(-1, 2) for role, rows in places.items()} | {
        "keys": _joined([key.encode(errors="replace") for key in samples]),
        "unused": np.array(sorted(unused), str),
        "values": _joined(sorted(values)),
        "crc": np.array(crc),
    }


def _joined(texts: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(text.replace(b"\0", b"") + b"\0" for text in texts), np.uint8)


def texts_in(joined: np.ndarray) -> list[str]:
    """List the `keys` or `values` of an index."""
    return joined.tobytes().decode(errors="replace").split("\0")[:-1]
