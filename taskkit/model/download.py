"""The one downloader. A file is fetched once, and kept only if it is whole."""

import hashlib
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pooch
import requests
from filelock import FileLock
from safetensors import SafetensorError, safe_open

from taskkit import runtime
from taskkit.errors import UserError, listing
from taskkit.files import TEMPORARY
from taskkit.logs import log
from taskkit.model.checkpoint import SUFFIX, read_pdparams

TIMEOUT = 30  # seconds of silence
_HUB_TIMEOUT = 10
_LOCK = ".lock"
_HUB = re.compile(r"hf://(?P<model>[^/@]+/[^/@]+)(@(?P<revision>[^/]+))?(/(?P<file>.+))?")


class Failed(Exception):
    """The fault is the server's or the connection's, where an OSError is the cache's."""


def fetch(address: str, sha256: str | None = None) -> Path:
    """Download a file into the cache, unless it is there already, and return its path.

    `address` is a URL, or `hf://owner/model[@revision][/file]`, where the file defaults to
    `model.safetensors`. The hash may also end the address, as `#sha256=HEX`.
    """
    return _fetch(address, sha256, lambda _: f"-{Path(urlsplit(address).path).name[-80:]}")


def fetch_weights(address: str, key: str) -> Path:
    """Like `fetch`, for the weights that `key` names. Anything else that a URL gives is refused."""
    try:
        return _fetch(address, None, _weights_suffix)
    except UserError as error:
        raise refusal(key, str(error)) from None


def refusal(key: str, reason: str) -> UserError:
    """Word a failure to get the weights that `key` names."""
    scratch = f" To train from scratch, add -o {key}=null" * (key == "Global.pretrained_model")
    return UserError(f"{key}: {reason}{scratch}")


def fetch_folder(name: str, address: str, files: Mapping[str, str | None]) -> Path:
    """Download all of a folder's files, by their hashes, or keep none. Raises `Failed`."""
    digest = hashlib.sha256(repr([address, *files.items()]).encode()).hexdigest()[:8]
    folder = runtime.cache_folder("models") / f"{name}-{digest}"
    partial = folder.with_name(folder.name + TEMPORARY)

    def is_cached() -> bool:
        with suppress(Failed, OSError, ValueError):
            return all(_require_hashes(folder / file, {files[file]}).is_file() for file in files)
        return False

    if is_cached():
        return folder
    with _in_cache(address), _turn_at(folder, partial):
        if not is_cached():
            log.info("Downloading %s from %s, once, into %s", name, web_page(address), folder)
            partial.mkdir()
            for file, sha256 in files.items():
                try:
                    _download(_url_of(f"{address}/{file}"), partial / file)
                    _require_hashes(partial / file, {sha256})
                except Failed as error:
                    raise Failed(f"{file}: {error}") from None
            if unchecked := [file for file in files if not files[file]]:
                log.warning("%s: no SHA-256 is known to check %s by", name, listing(unchecked))
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)
    return folder


def web_page(address: str) -> str:
    """Give the place where a person can fetch a folder's files."""
    if not (parts := _HUB.fullmatch(address)):
        return address
    from huggingface_hub import constants

    return f"{constants.ENDPOINT}/{parts['model']}/tree/{parts['revision'] or 'main'}"


def _url_of(address: str) -> str:
    if not (parts := _HUB.fullmatch(address)):
        return address
    from huggingface_hub import constants, hf_hub_url

    if constants.HF_HUB_OFFLINE:
        raise Failed("HF_HUB_OFFLINE is set")
    return hf_hub_url(parts["model"], parts["file"], revision=parts["revision"])


@contextmanager
def _in_cache(address: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot keep the download of {address} ({error}). Make room, or set XDG_CACHE_HOME "
            "to a folder that can be written."
        ) from None


@contextmanager
def _turn_at(place: Path, partial: Path) -> Iterator[None]:
    """Let one process at a time download. `partial` is gone before, and afterwards."""

    def clear() -> None:
        shutil.rmtree(partial, ignore_errors=True)
        partial.unlink(missing_ok=True)

    place.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock := place.with_name(place.name + _LOCK)):
        try:
            clear()
            yield
        finally:
            with suppress(OSError):
                clear()
                lock.unlink()


def _fetch(address: str, sha256: str | None, suffix_of: Callable[[Path], str]) -> Path:
    address, _, written = address.partition("#sha256=")
    hashes = {sha256, written}
    try:
        if not address.lower().startswith(("http://", "https://", "hf://")):
            raise Failed("it starts with none of https://, http:// and hf://")
        with _in_cache(address):
            if address.startswith("hf://"):
                return _from_hub(address, hashes)
            return _from_url(address, hashes, suffix_of)
    except Failed as error:
        raise UserError(
            f"cannot download {address}: {error}. Check the address and the connection and try "
            "again, or name a local copy."
        ) from None


def _require_hashes(path: Path, given: Iterable[str | None]) -> Path:
    hashes = {text.lower() for text in given if text}
    if hashes and (wrong := hashes - {found := pooch.file_hash(str(path))}):
        raise Failed(f"its SHA-256 is {found}, and should be {min(wrong)}")
    return path


def _from_url(url: str, hashes: set[str | None], suffix_of: Callable[[Path], str]) -> Path:
    """Download into taskkit's cache. Processes that ask together wait for one download."""
    stem = runtime.cache_folder("weights") / hashlib.sha256(url.encode()).hexdigest()[:32]
    partial, lock = stem.with_suffix(TEMPORARY), stem.with_suffix(_LOCK)

    def cached() -> Path | None:
        for path in set(stem.parent.glob(f"{stem.name}*")) - {partial, lock}:
            with suppress(Failed):
                return _require_hashes(path, hashes)
        return None

    if found := cached():
        return found
    log.info("Downloading %s", url)  # before the lock, which a silent rank may win
    with _turn_at(stem, partial):
        if found := cached():
            return found
        _download(url, partial)
        return partial.replace(f"{stem}{suffix_of(_require_hashes(partial, hashes))}")


def _download(url: str, path: Path) -> None:
    download = pooch.HTTPDownloader(sys.stderr.isatty(), chunk_size=1 << 16, timeout=TIMEOUT)
    try:
        with path.open("wb") as file:
            download(url, file, None)
            os.fsync(file.fileno())
    except requests.HTTPError as error:
        answer: Any = error.response
        raise Failed(f"the server answers {answer.status_code} {answer.reason}") from None
    except requests.exceptions.ChunkedEncodingError as error:
        raise Failed(f"it broke off: {_first_cause(error)}") from None
    except (requests.RequestException, ValueError) as error:
        raise Failed(_first_cause(error)) from None


def _first_cause(error: BaseException) -> BaseException:
    """Unwrap an error, since the layers around it only add the names of their objects."""
    inner = error.__cause__ or error.__context__
    return _first_cause(inner) if inner else error


@contextmanager
def _without_http_log() -> Iterator[None]:
    """Paddle sets the root logger to INFO, which would show each of the hub's requests."""
    loggers = [each for each in map(logging.getLogger, ("httpx", "httpx2")) if not each.level]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        for logger in loggers:
            logger.setLevel(logging.NOTSET)


@_without_http_log()
def _from_hub(address: str, hashes: set[str | None]) -> Path:
    """Download into the hub's own cache, which other programs share."""
    import huggingface_hub as hub

    if not (parts := _HUB.fullmatch(address)):
        raise Failed("write it as hf://owner/model, then any @revision, then any /file")
    file, revision = (parts["model"], parts["file"] or f"model{SUFFIX}"), parts["revision"]
    try:
        if isinstance(cached := hub.try_to_load_from_cache(*file, revision=revision), str):
            with suppress(Failed):
                return _require_hashes(Path(cached), hashes)
        # The download alone would retry an unreachable hub for minutes.
        hub.get_hf_file_metadata(hub.hf_hub_url(*file, revision=revision), timeout=_HUB_TIMEOUT)
        log.info("Downloading %s", address)
        path = hub.hf_hub_download(*file, revision=revision, force_download=isinstance(cached, str))
    except Exception as error:  # the hub's HTTP library, and so its errors, vary by version
        raise Failed(str(error).strip().partition("\n")[0] or type(error).__name__) from None
    return _require_hashes(Path(path), hashes)


def _weights_suffix(path: Path) -> str:
    """Tell the kind of weights by content, since a URL need not end in a file name."""
    with suppress(SafetensorError), safe_open(path, "numpy"):
        return SUFFIX
    with suppress(UserError):
        if read_pdparams(path):
            return ".pdparams"
    with path.open("rb") as file:
        page = b"<html" in file.read(4096).lower()
    raise Failed(f"it is {'a web page, and ' * page}not a whole checkpoint or .pdparams file")
