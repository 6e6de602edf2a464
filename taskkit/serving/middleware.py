"""What wraps every POST: counting it, and seeing that an early refusal reaches the client."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskkit.serving.metrics import Metrics

_LINGER_SECONDS = 5


@dataclass
class Counting:
    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope["method"], scope["path"]) != ("POST", "/predict"):
            return await self.app(scope, receive, send)
        status, start = 500, time.perf_counter()

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, noting)
        finally:
            self.metrics.requests.labels(status).inc()
            if status == 200:
                self.metrics.seconds.observe(time.perf_counter() - start)


@dataclass
class Lingering:
    """After an answer that precedes the body's end, discard the body for a while, and then close.

    Many clients read nothing until they have sent everything. If the connection closed at once,
    they would see a broken pipe in place of the answer.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread = scope["method"] == "POST"

        async def receiving() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def discard() -> None:
            while unread:
                await receiving()

        async def sending(message: Message) -> None:
            if unread and message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            elif unread and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(discard(), _LINGER_SECONDS)
                message = {"type": "http.response.body"}
            await send(message)

        await self.app(scope, receiving, sending)
