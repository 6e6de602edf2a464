"""Check that the working tree keeps what each release promised: python tools/check_release.py

The release is installed from git history beside the working tree. It trains, stops, prunes and
exports small models. Then both sides score, predict with and resume copies of those, and their
answers must agree. `tools/release/` holds the cases; docs/contributing.md lists them.
"""

import argparse
import hashlib
import io
import json
import math
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
import venv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

RELEASES = {"0.1.0": "f29b73b"}

ROOT = Path(__file__).resolve().parents[1]
CASES = ROOT / "tools/release"
FROZEN = {"interface.txt": "tests/interface.txt", "reference.md": "docs/reference.md"}
TOLERANCE = 1e-4
BOX_STEP = 0.01  # boxes are rounded to this, so the last bit of a sum can move one by a step
RESUMED_TOLERANCE = 0.1  # augmentation need not repeat, so training may end a little apart


class Side:
    """A virtual environment with one taskkit, which borrows this interpreter's other packages."""

    def __init__(self, folder: Path, source: Path, plugins: Sequence[Path]) -> None:
        self.source, self.python = source, folder / "bin/python"
        venv.create(folder, clear=True, symlinks=True)
        borrowed = folder / "borrowed"
        borrowed.mkdir()
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "taskkit" not in entry.name:
                (borrowed / entry.name).symlink_to(entry)
        [site] = folder.glob("lib/*/site-packages")
        (site / "borrowed.pth").write_text(str(borrowed))
        install = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"]
        self.run(folder, "install", *install, "--editable", source, *plugins)

    def run(self, folder: Path, name: str, *arguments: object) -> None:
        """Run Python in `folder`, with its output in `NAME.log` there."""
        folder.mkdir(parents=True, exist_ok=True)
        log = folder / f"{name}.log"
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        environment |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
        environment |= {"XDG_CACHE_HOME": str(folder / "cache")}
        with log.open("w") as file:
            command = [str(word) for word in (self.python, *arguments)]
            done = subprocess.run(command, cwd=folder, env=environment, stdout=file, stderr=file)
        if done.returncode:
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-40:])
            raise Failed(f"{name} failed with the taskkit of {self.source}:\n{tail}")

    def cases(self, folder: Path, verb: str, kept: Path, options: Sequence[str]) -> Any:
        started = time.monotonic()
        self.run(folder, verb, CASES / "cases.py", verb, self.source, kept, *options)
        print(f"  {verb}, with {self.source}: {time.monotonic() - started:.0f} s", flush=True)
        return json.loads((folder / f"{verb}.json").read_text())


class Failed(Exception):
    """A step that the rest depends on went wrong."""


def git(*arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True)
    if done.returncode:
        raise Failed(
            f"git {' '.join(arguments)}: {done.stderr.decode().strip()}\n"
            "The check needs the whole history. In a shallow clone: git fetch --unshallow"
        )
    return done.stdout


def frozen_faults(version: str, commit: str) -> Iterator[str]:
    for name, original in FROZEN.items():
        path = Path("tests/releases", version, name)
        copy = (ROOT / path).read_bytes() if (ROOT / path).is_file() else None
        if copy != git("show", f"{commit}:{original}"):
            yield f"{path} is not the release's. Run: git show {commit}:{original} > {path}"


def released(commit: str, keep: Path, quick: bool) -> Path:
    """The folder with the release's source, models and answers. It is made once for these cases."""
    text = b"".join(path.read_bytes() for path in sorted(CASES.glob("*.py")))
    kept = keep / f"{commit}-{'quick' if quick else 'full'}-{hashlib.sha1(text).hexdigest()[:8]}"
    with FileLock(f"{kept}.lock"):
        if not (kept / "expected.json").is_file():
            shutil.rmtree(kept, ignore_errors=True)
            with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
                archive.extractall(kept / "source", filter="data")
            side = Side(kept / "venv", kept / "source", plugins_of(kept))
            for folder, verb in ("made", "make"), ("used", "use"):
                answers = side.cases(kept / folder, verb, kept, ["--quick"] * quick).items()
                if faults := [f"{name}: {a['raised']}" for name, a in answers if "raised" in a]:
                    raise Failed("The release fails its own cases:\n" + "\n".join(faults))
            (kept / "used/use.json").rename(kept / "expected.json")
            shutil.rmtree(kept / "used")
    return kept


def plugins_of(kept: Path) -> list[Path]:
    return sorted((kept / "source/examples").iterdir())


def differences(then: Any, now: Any, where: str, tolerance: float = TOLERANCE) -> Iterator[str]:
    """Where `now` departs from `then`. New keys are no departure."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key not in now:
                yield f"{where}.{key} is gone"
            else:
                allowed = RESUMED_TOLERANCE if key == "resumed_score" else tolerance
                yield from differences(value, now[key], f"{where}.{key}", allowed)
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{where}[{index}]", tolerance)
    elif isinstance(then, list) and isinstance(now, list):
        yield f"{where} had {len(then)} items, and has {len(now)}"
    elif isinstance(then, int | float) and isinstance(now, int | float):
        step = BOX_STEP if re.search(r"\.box(es)?\[[^.]*$", where) else 0
        close = math.isclose(then, now, rel_tol=tolerance, abs_tol=tolerance + step)
        if not (close or math.isnan(then) and math.isnan(now)):
            yield f"{where} was {then}, and is {now}"
    elif then != now:
        yield f"{where} was {then!r:.100}, and is {now!r:.100}"


def check(version: str, commit: str, scratch: Path, arguments: argparse.Namespace) -> Iterator[str]:
    """Each way in which the working tree breaks with one release."""
    yield from frozen_faults(version, commit)
    kept = released(commit, (arguments.keep or scratch).resolve(), arguments.quick)
    expected = json.loads((kept / "expected.json").read_text())
    names = [name for name in expected if arguments.only in name]
    if not names:
        raise Failed(f"--only {arguments.only}: no such case. They are: {', '.join(expected)}")
    side = Side(scratch / version / "venv", ROOT, plugins_of(kept))
    options = ["--quick"] * arguments.quick + [f"--only={arguments.only}"]
    answers = side.cases(scratch / version / "used", "use", kept, options)
    for name in names:
        if "raised" in answers[name]:
            yield f"{name}: {answers[name]['raised']}"
        elif found := list(differences(expected[name], answers[name], "")):
            more = [f"and {len(found) - 4} more"] * (len(found) > 4)
            yield "\n    ".join([f"{name}:", *(line.lstrip(".") for line in found[:4]), *more])
    print(f"  compared {len(names)} cases", flush=True)
    if not (arguments.quick or arguments.only):
        tests = shutil.copytree(kept / "source/examples", scratch / version / "examples")
        side.run(tests, "the example plugins' tests", "-Im", "pytest", "--import-mode=importlib")
        print("  the release's example plugins pass their own tests", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split(":")[0])
    parser.add_argument("--quick", action="store_true", help="only the part that `make test` runs")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse what it made here")
    parser.add_argument("--only", default="", metavar="TEXT", help="the cases with this in a name")
    arguments, faults = parser.parse_args(), 0
    with tempfile.TemporaryDirectory(prefix="taskkit-release-") as scratch:
        for version, commit in RELEASES.items():
            print(f"Release {version} ({commit})", flush=True)
            try:
                for fault in check(version, commit, Path(scratch).resolve(), arguments):
                    faults += 1
                    print(f"BROKEN {fault}", flush=True)
            except Failed as error:
                faults += 1
                print(f"BROKEN {error}")
    print(f"{faults} broken" if faults else "The working tree keeps every promise that was checked")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
