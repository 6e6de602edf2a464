"""Turn a request's uploads into its JSON, on a fixed number of threads."""

import asyncio
import json
import threading
from base64 import b64encode
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from typing import Any

from taskkit.errors import SkipSample, UserError
from taskkit.logs import json_ready
from taskkit.service import Answer, Service, TooLarge, Upload
from taskkit.serving.limits import Limits
from taskkit.serving.metrics import Metrics

_PREVIEW_SIDE = 2000


class Workers:
    def __init__(self, service: Service, limits: Limits, metrics: Metrics) -> None:
        self.service, self.limits, self.metrics = service, limits, metrics
        # Listing has threads of its own, so that a refusal does not wait for the model.
        self._listers = _Pool(limits.workers)
        self._answerers = _Pool(limits.workers)

    async def run(self, uploads: list[Upload], settings: Mapping[str, Any], preview: bool) -> bytes:
        """Give the JSON document. If this is cancelled, the work stops after its current item."""
        with _private_files(uploads):
            items = await self._listers.collect(self._items(uploads, settings))
            entries = await self._answerers.collect(self._entries(items, settings, preview))
        return b"[" + b",\n ".join(entries) + b"]\n"

    def _items(self, uploads: list[Upload], settings: Mapping[str, Any]) -> Iterator[Any]:
        room = self.limits.max_pages
        for upload in uploads:
            items = list(islice(self.service.read(upload, settings), room + 1))
            if not items:
                raise UserError(f"{upload.name}: the file holds nothing to read.")
            if (room := room - len(items)) < 0:
                raise TooLarge(
                    f"The request is over the limit of {self.limits.max_pages} pages or samples "
                    "(--max-pages); divide it."
                )
            yield from items

    def _entries(
        self, items: list[Any], settings: Mapping[str, Any], preview: bool
    ) -> Iterator[bytes]:
        failed = []
        with self.metrics.working.track_inprogress():
            for answer in self.service.answer(items, settings):
                entry = dict(answer.json)
                self.metrics.items.labels("error" if "error" in entry else "ok").inc()
                if "error" in entry:
                    failed.append(f"{entry.get('input', 'upload')}: {entry['error']}")
                elif preview:
                    entry["preview"] = _preview(answer)
                yield json.dumps(json_ready(entry)).encode()
        if len(failed) == len(items):
            raise UserError(failed[0])


class _Pool:
    """Threads whose jobs wait outside the executor, so that a cancelled one frees its memory."""

    def __init__(self, size: int) -> None:
        self._threads, self._turns = ThreadPoolExecutor(size), asyncio.Semaphore(size)

    async def collect(self, steps: Iterator[Any]) -> list[Any]:
        cancelled = threading.Event()

        def work() -> list[Any]:
            results = []
            for result in steps:
                if cancelled.is_set():
                    break
                results.append(result)
            return results

        async with self._turns:
            running = asyncio.wrap_future(self._threads.submit(work))
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                cancelled.set()
                await asyncio.gather(running, return_exceptions=True)
                raise
            finally:
                del running  # or its error, this frame and the upload keep each other alive


@contextmanager
def _private_files(uploads: list[Upload]) -> Iterator[None]:
    """Remove the uploads' private files at the end, and keep their paths out of messages."""
    try:
        yield
    except (UserError, SkipSample) as error:
        message = str(error)
        for upload in uploads:
            message = upload._named_in(message)
        raise (TooLarge if isinstance(error, TooLarge) else UserError)(message) from None
    finally:
        for upload in uploads:
            upload._close()


def _preview(answer: Answer) -> dict[str, str | None]:
    try:
        picture = answer.draw() if answer.draw else None
    except UserError:  # as from a task that draws something other than an image
        picture = None
    if picture is None:
        return {"text": answer.text, "jpeg": None}
    picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    picture.convert("RGB").save(file := BytesIO(), "JPEG", quality=90, subsampling=0)
    return {"text": answer.text, "jpeg": b64encode(file.getvalue()).decode()}
