"""Receive a request's files, from a multipart form or a raw body, within the limits."""

import asyncio
from collections.abc import AsyncIterator
from io import BytesIO
from typing import Any

from fastapi import HTTPException, Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from taskkit.errors import counted
from taskkit.logs import one_cell
from taskkit.service import TooLarge, Upload
from taskkit.serving.limits import Limits

_HOW = "Send a file as the body, or in a form, as with `curl -F file=@NAME`."


def check_headers(request: Request, limits: Limits) -> None:
    """Refuse what can be refused without reading the body."""
    _check_size(int(request.headers.get("content-length", 0)), limits)
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, f"A compressed body is not unpacked. {_HOW}")
    if _content_type(request)[0] == b"application/json":
        raise HTTPException(415, f"A JSON body is not read, nor is any path or URL. {_HOW}")


async def receive(request: Request, limits: Limits) -> list[Upload]:
    kind, options = _content_type(request)
    chunks = _chunks(request, limits)
    is_form = kind == b"multipart/form-data"
    reading = _form(chunks, options.get(b"boundary"), limits) if is_form else _raw(chunks)
    try:
        files = await asyncio.wait_for(reading, limits.timeout)
    except asyncio.TimeoutError:
        cause = f"The upload did not arrive whole within {limits.timeout} s (--timeout)."
        raise HTTPException(408, cause) from None
    except FormParserError:
        raise HTTPException(400, f"The multipart form is malformed. {_HOW}") from None
    if not files:
        raise HTTPException(400, f"The request holds no file. {_HOW}")
    for name, data in files:
        if not data:
            raise HTTPException(400, f"{name}: the file is empty. {_HOW}")
    return [Upload(name, data, limits.max_megapixels * 10**6) for name, data in files]


def _content_type(request: Request) -> tuple[bytes, dict[bytes, bytes]]:
    kind, options = parse_options_header(request.headers.get("content-type"))
    return kind.lower(), options


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.max_megabytes * 10**6:
        raise TooLarge(
            f"The body is over the limit of {limits.max_megabytes} MB (--max-megabytes); send "
            "smaller or fewer files."
        )


async def _chunks(request: Request, limits: Limits) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in request.stream():
        _check_size(size := size + len(chunk), limits)  # a chunked body states no length
        yield chunk


async def _raw(chunks: AsyncIterator[bytes]) -> list[tuple[str, bytes]]:
    body = BytesIO()
    async for chunk in chunks:
        body.write(chunk)
    return [("upload", body.getvalue())]


async def _form(
    chunks: AsyncIterator[bytes], boundary: bytes | None, limits: Limits
) -> list[tuple[str, bytes]]:
    if not boundary:
        raise HTTPException(400, f"The multipart form's Content-Type names no boundary. {_HOW}")
    form = _Form(limits.max_pages)
    callbacks: Any = {name: getattr(form, name) for name in dir(form) if name.startswith("on_")}
    parser = MultipartParser(boundary, callbacks)
    async for chunk in chunks:
        parser.write(chunk)
    if not form.ended:
        raise HTTPException(400, "The multipart form is cut off: its last boundary is missing.")
    return [(name, file.getvalue()) for name, file in form.files]


class _Form:
    """Collects a form's files. The ready-made parsers miss a cut, or free their buffers late."""

    def __init__(self, most: int) -> None:
        self.files: list[tuple[str, BytesIO]] = []
        self.most, self.ended = most, False
        self._header = self._value = self._disposition = b""

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def on_headers_finished(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        if b"filename" not in options:
            cause = f"The form's field '{_shown(options.get(b'name'))}' is no file."
            raise HTTPException(400, f"{cause} Settings go in the query. {_HOW}")
        if len(self.files) == self.most:
            raise TooLarge(
                f"The form is over the limit of {counted(self.most, 'file')} (--max-pages)."
            )
        self.files.append((_shown(options[b"filename"]) or "upload", BytesIO()))

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self.files[-1][1].write(data[start:end])

    def on_end(self) -> None:
        self.ended = True


def _shown(name: bytes | None) -> str:
    return one_cell((name or b"").decode(errors="backslashreplace"))
