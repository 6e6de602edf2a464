"""`taskkit serve`: its flags, and opening what they name."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from functools import partial

from taskkit import runtime
from taskkit.cli.commands import call
from taskkit.config.registry import installed, sole
from taskkit.errors import UserError, require_extra
from taskkit.service import Service
from taskkit.serving.limits import Limits

_NEEDED = "fastapi", "uvicorn", "python_multipart", "prometheus_client"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the server").add_argument
    port, count = partial(_whole, 0, 65535), partial(_whole, 1, 10**6)
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="to listen on (127.0.0.1)")
    add("--port", type=port, default=8000, metavar="N", help="0 takes a free one (8000)")
    add("--token", help="that clients must send; TASKKIT_TOKEN keeps it out of process lists")
    for limit in fields(Limits):
        flag, text = limit.name.replace("_", "-"), f"{limit.metadata['help']} ({limit.default})"
        add(f"--{flag}", type=count, default=limit.default, metavar="N", help=text)


def named(name: str, argv: list[str]) -> None:
    """Run the service that a package offers under this name."""
    runtime.prepare()
    kind, parser = service_parser(name)
    _serve(parser.parse_args(argv), name, kind)


def service_parser(name: str) -> tuple[type[Service], ArgumentParser]:
    """Load a named service, and make the parser of its flags."""
    kind = sole(installed("services")[name], f"The service {name}").load()
    prog = f"taskkit serve {name}"
    parser = ArgumentParser(prog=prog, description=kind.__doc__, allow_abbrev=False)
    kind.add_flags(parser)
    add_flags(parser)
    return kind, parser


def model(arguments: Namespace) -> None:
    if (name := arguments.model) in installed("services"):
        raise UserError(
            f"Put the service's name first: taskkit serve {name} ... For a folder, write ./{name}."
        )
    _serve(arguments)


def _serve(arguments: Namespace, name: str = "", kind: type[Service] | None = None) -> None:
    runtime.prepare()
    require_extra("Serving", "serve", *_NEEDED)
    from taskkit.serving import server
    from taskkit.serving.model import ModelService

    token = os.environ.get("TASKKIT_TOKEN") if arguments.token is None else arguments.token
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise UserError(
            "The token (--token or TASKKIT_TOKEN) is empty, or holds a space or more than ASCII. "
            "Choose another, or leave it out."
        )
    limits = Limits(**{limit.name: getattr(arguments, limit.name) for limit in fields(Limits)})
    with server.listen(arguments.host, arguments.port, limits) as listener:
        if kind:
            service = kind(arguments)
        else:
            predictor = call("load", arguments)
            service = ModelService(predictor, limits.max_characters)
            name = type(predictor.task).__name__
        server.run(listener, name, service, limits, token)


def _whole(low: int, high: int, text: str) -> int:
    if not (text.isdecimal() and low <= int(text) <= high):
        raise ArgumentTypeError(f"give a whole number from {low} to {high}")
    return int(text)
