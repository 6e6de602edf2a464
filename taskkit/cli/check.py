"""`check`: print what was found on stdout, whatever the exit code."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import asdict

import taskkit
from taskkit.errors import UserError
from taskkit.logs import printable


def check(arguments: Namespace) -> None:
    with redirect_stdout(sys.stderr):
        findings = taskkit.check(arguments.config, arguments.data, arguments.overrides)
    errors = findings.errors
    if arguments.json:
        print(json.dumps(asdict(findings)))
    elif findings.samples:
        print(printable("\n".join(findings.lines()).rstrip()), flush=True)
        if errors:
            raise UserError("the check failed; fix the errors above.")
    if errors:
        raise UserError("\n".join("\n  ".join([error.message, *error.places]) for error in errors))
