"""Weights named by a URL: fetched once, and kept only if they are whole."""

import hashlib
import logging
import os
import string
import sys
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn
from safetensors import SafetensorError, safe_open

from taskkit import runtime
from taskkit.errors import UserError
from taskkit.model.checkpoint import SUFFIX, TEMPORARY
from taskkit.model.pdparams import read_pdparams

log = logging.getLogger("taskkit")

TIMEOUT = 30  # seconds of silence


class _Failed(Exception):
    """The fault is the server's or the connection's, where an OSError is the cache's."""


def is_url(name: object) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://"))


def fetch(url: str, key: str) -> Path:
    """The cached copy of `url`. Processes that ask together wait for one download."""
    cache = runtime.cache_folder("weights")
    stem = cache / hashlib.sha256(url.encode()).hexdigest()[:32]
    try:
        return _cached(stem) or _fetch_once(url, stem)
    except _Failed as error:
        raise UserError(
            f"{key}: cannot download {url}: {error}. Check the address and the connection and try "
            f"again, or set the key to a local copy. To train from scratch, add -o {key}=null"
        ) from None
    except OSError as error:
        raise UserError(
            f"{key}: cannot keep a download in {cache} ({error.strerror}). Make room, or set "
            "XDG_CACHE_HOME to a folder that can be written."
        ) from None


def _cached(stem: Path) -> Path | None:
    return next(filter(Path.is_file, map(stem.with_suffix, (SUFFIX, ".pdparams"))), None)


def _fetch_once(url: str, stem: Path) -> Path:
    partial, lock = stem.with_suffix(TEMPORARY), stem.with_suffix(".lock")
    stem.parent.mkdir(parents=True, exist_ok=True)
    log.info("Downloading %s", url)  # before the lock, which a silent rank may win
    with FileLock(lock):
        try:
            if found := _cached(stem):
                return found
            _download(url, partial)
            return partial.replace(stem.with_suffix(_suffix_of(partial)))
        finally:
            for leftover in (partial, lock):
                with suppress(OSError):
                    leftover.unlink()


def _download(url: str, path: Path) -> None:
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn()
    bar = Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty())
    with path.open("wb") as file, bar:
        task = bar.add_task("", total=None)
        for chunk, total in _chunks(url):
            file.write(chunk)
            bar.update(task, advance=len(chunk), total=total)
        file.flush()
        os.fsync(file.fileno())


def _chunks(url: str) -> Iterator[tuple[bytes, int | None]]:
    """Each piece of the body, with the size of the whole if the server gives it."""
    try:
        with urlopen(quote(url, safe=string.punctuation), timeout=TIMEOUT) as response:
            total = response.length
            while chunk := response.read(1 << 16):
                yield chunk, total
            if response.length:
                raise _Failed(f"it broke off after {total - response.length} of {total} bytes")
    except HTTPError as error:
        raise _Failed(f"the server answers {error.code} {error.reason}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise _Failed(getattr(error, "reason", error)) from None


def _suffix_of(path: Path) -> str:
    """By content, since a URL need not end in a file name and may serve anything."""
    with suppress(SafetensorError), safe_open(path, "numpy"):
        return SUFFIX
    with suppress(UserError):
        if read_pdparams(path):
            return ".pdparams"
    with path.open("rb") as file:
        page = b"<html" in file.read(4096).lower()
    raise _Failed(f"it is {'a web page, and ' * page}not a whole checkpoint or .pdparams file")
