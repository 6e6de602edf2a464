# PYTHON_ARGCOMPLETE_OK
"""The `taskkit` command. Nothing heavy is imported until a subcommand runs."""

import io
import os
import sys
from collections.abc import Sequence

from taskkit.cli import serve
from taskkit.cli.parser import build
from taskkit.config.registry import installed, sole
from taskkit.errors import UserError
from taskkit.files import DISK_FULL
from taskkit.logs import log_to_stderr, printable


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 2 wrong input, 130 or 143 stopped by a signal. A bug raises."""
    if "_ARGCOMPLETE" in os.environ:  # the shell asks what could come next
        from taskkit.cli.completion import complete

        complete()
        return 0
    argv = list(sys.argv[1:] if argv is None else argv)
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a prediction may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        parser, subparsers, plugins = build()
        if argv and argv[0] in plugins:
            sole(installed("commands")[argv[0]], f"The command {argv[0]}").load()(argv[1:])
        elif len(argv) > 1 and argv[0] == "serve" and argv[1] in installed("services"):
            serve.named(argv[1], argv[2:])
        elif argv and argv[0] in ("eval", "compare", "predict", "serve"):
            arguments = subparsers[argv[0]].parse_intermixed_args(_bind_overrides(argv[1:]))
            arguments.run(arguments)
        else:
            arguments = parser.parse_args(argv or ["--help"])
            arguments.run(arguments)
        sys.stdout.flush()
    except UserError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + (interrupt.args[0] if interrupt.args else 2)
    except BrokenPipeError:  # as in `taskkit predict ... | head`
        sys.stdout = None
        return 141
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        sys.stdout, place = None, printable(str(error.filename or "the output"))
        print(f"error: Cannot write {place} ({error.strerror}). Make room.", file=sys.stderr)
        return 2
    return 0


def _bind_overrides(words: list[str]) -> list[str]:
    """End each `-o` at the first word without `=`, so that MODEL and INPUT may follow it."""
    bound: list[str] = []
    for word in words:
        previous, is_value = bound[-1] if bound else "", not word.startswith("-")
        if is_value and previous in ("-o", "--opt"):
            bound[-1] = f"--opt={word}"
        elif is_value and "=" in word and previous.startswith("--opt="):
            bound.append(f"--opt={word}")
        else:
            bound.append(word)
    return bound
