"""Listen on a port, and run the app until a signal says to stop."""

import errno
import logging
import os
import signal
import socket
from ipaddress import ip_address
from typing import Any

import uvicorn

from taskkit.errors import UserError
from taskkit.logs import log
from taskkit.service import Service
from taskkit.serving.app import create_app
from taskkit.serving.limits import Limits


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: Any) -> None:
        if self.should_exit and sig == signal.SIGINT:
            os._exit(130)  # a worker cannot be interrupted
        os.write(2, b"Finishing the accepted requests. Press Ctrl-C to exit at once.\n")
        self.should_exit = True


def listen(host: str, port: int, limits: Limits) -> socket.socket:
    """Take the port. Do it before the model loads, so that a mistake shows at once."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found)  # IPv4, if the name has both
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if (number := getattr(error, "errno", 0)) == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} of {host} is in use. Stop what listens there, or choose another "
                "with --port."
            ) from None
        cause = os.strerror(number) if number > 0 else "no such address"
        raise UserError(
            f"Cannot listen on port {port} of {host} ({cause}). Check --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux drops a client that stops taking its answer
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limits.timeout * 1000)
    return listener


def warn_if_exposed(host: str, token: str | None) -> None:
    if not token and not ip_address(host).is_loopback:
        log.warning(
            "Anyone who can reach %s can use this model, as there is no token. Set TASKKIT_TOKEN.",
            host,
        )


def run(
    listener: socket.socket, name: str, service: Service, limits: Limits, token: str | None
) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests that were accepted."""
    app = create_app(name, service, limits, token)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it logs what it raises
    options: dict[str, Any] = {"http": "h11", "ws": "none", "lifespan": "off", "loop": "asyncio"}
    server = _Server(uvicorn.Config(app, log_level="error", **options))
    for number in (signal.SIGINT, signal.SIGTERM):  # before the log says that it is up
        signal.signal(number, server.handle_exit)
    host, port = listener.getsockname()[:2]
    warn_if_exposed(host, token)
    log.info("Serving %s at http://%s:%d", name, f"[{host}]" if ":" in host else host, port)
    server.run([listener])
    log.info("Stopped")
