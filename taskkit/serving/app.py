"""The HTTP routes, and the status that each fault gets."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator, Coroutine
from dataclasses import asdict
from importlib.metadata import version
from inspect import getdoc
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field, create_model
from starlette.requests import ClientDisconnect

from taskkit.errors import UserError, near
from taskkit.service import Service, TooLarge
from taskkit.serving import uploads
from taskkit.serving.limits import Limits
from taskkit.serving.metrics import Metrics
from taskkit.serving.middleware import Counting, Lingering
from taskkit.serving.workers import Workers

_STATIC = Path(__file__).parent / "static"
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": {"type": "array", "items": _FILE}}}
_BODIES = {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}}
_REFUSALS = {
    400: "The body is empty, malformed or cut off",
    401: "The token is missing or wrong",
    408: "The upload took too long",
    413: "Over a limit on bytes, pixels, pages or characters",
    415: "The body is JSON, or compressed",
    422: "A query parameter is wrong, or nothing in the upload could be read",
    503: "The queue is full",
}


class Refusal(BaseModel):
    detail: str


class _Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    preview: bool = Field(False, description="Add each result in words, and as a JPEG in base64")


def create_app(name: str, service: Service, limits: Limits, token: str | None) -> FastAPI:
    app = FastAPI(
        title=f"taskkit serve: {name}",
        description=(getdoc(service) or "").partition("\n")[0],
        version=version("taskkit"),
        docs_url=None,  # these two pages would load their scripts from a CDN
        redoc_url=None,
    )
    metrics = Metrics()
    workers, places = Workers(service, limits, metrics), asyncio.Semaphore(limits.queue)
    guards = [Depends(_guard(token))] if token else []
    fields: dict[str, Any] = dict(service.settings)
    query_type: Any = create_model("Settings", __base__=_Query, **fields)

    async def admit(request: Request) -> AsyncIterator[None]:
        """Hold a place in the queue until the answer has been sent."""
        uploads.check_headers(request, limits)
        if places.locked():
            cause = f"The queue is full (--queue {limits.queue}); try again shortly."
            raise HTTPException(503, cause, {"Retry-After": "1"})
        async with places:
            with metrics.held.track_inprogress():
                yield

    @app.post(
        "/predict",
        dependencies=[*guards, Depends(admit)],
        response_model=list[dict[str, Any]],
        responses={at: {"model": Refusal, "description": text} for at, text in _REFUSALS.items()},
        openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
    )
    async def predict(request: Request, query: Annotated[query_type, Query()]) -> Response:
        """Give an entry for each page or sample. One that cannot be read has an `error`."""
        given = vars(query).items()
        settings = {key: value for key, value in given if key in request.query_params}
        preview = settings.pop("preview", False)
        files = await uploads.receive(request, limits)
        body = await _while_connected(request, workers.run(files, settings, preview))
        # A stream ends only once the client has taken it, so unread answers count in the queue.
        headers = {"Content-Length": str(len(body))}
        return StreamingResponse(_once(body), headers=headers, media_type="application/json")

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Say that the model is loaded, and what the limits are."""
        return {"status": "ok", "service": name, "limits": asdict(limits)}

    @app.get("/metrics", dependencies=guards, response_class=Response)
    async def prometheus() -> Response:
        """Give the counts, in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "page.html", headers={"Content-Security-Policy": _POLICY})

    async def refuse(request: Request, error: Exception) -> Response:
        status, detail = _explain(error, list(query_type.model_fields))
        headers = error.headers if isinstance(error, HTTPException) else None
        if status == 500:  # uvicorn logs the error, and then closes the connection
            headers = {"Connection": "close"}
        else:  # its frames hold the upload, in a cycle that may last long
            error.__traceback__ = error.__context__ = None
        return Response(json.dumps({"detail": detail}), status, headers, "application/json")

    for fault in (HTTPException, UserError, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(fault, refuse)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_middleware(Counting, metrics=metrics)
    app.add_middleware(Lingering)
    return app


def _guard(token: str) -> Any:
    bearer = Depends(HTTPBearer(auto_error=False))

    async def guard(given: Annotated[HTTPAuthorizationCredentials | None, bearer]) -> None:
        if not (given and hmac.compare_digest(given.credentials.encode(), token.encode())):
            cause = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    return guard


def _explain(error: Exception, settings: list[str]) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, UserError):
        return 413 if isinstance(error, TooLarge) else 422, str(error)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        key, cause = str(fault["loc"][1]), fault["msg"].removeprefix("Value error, ")
        if key not in settings:
            cause = f"unknown query parameter; {near(key, settings)}"
        return 422, f"{key}: {cause}"
    if isinstance(error, ClientDisconnect):
        return 499, "The client left."  # for the metrics, as nginx counts it
    return 500, "The server failed on this request; its log has the cause."


async def _while_connected(request: Request, work: Coroutine[Any, Any, bytes]) -> bytes:
    """Cancel the work if the client leaves, which is the only message that can follow the body."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    leaving.add_done_callback(lambda _: working.cancel())
    try:
        await asyncio.wait([working])
    finally:
        leaving.cancel()
    if working.cancelled():
        raise ClientDisconnect
    return working.result()


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body
