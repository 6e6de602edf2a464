import logging
import os
from pathlib import Path

import pytest

from taskkit import runtime

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
runtime.prepare()

pytest_plugins = ["tests.models", "tests.records"]
SHARED = Path(os.environ.get("TASKKIT_SHARED") or Path(__file__).parents[2] / "shared").resolve()
PARITY_EXPECTED = SHARED.is_dir() or bool(os.environ.get("TASKKIT_SHARED"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"learned", "shared"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    """Fail a parity test that skips although its reference material is there, or is named."""
    report = yield
    # xdist sends only valid UTF-8, and a test may log a file name that is not.
    report.sections = [(at, text.encode(errors="replace").decode()) for at, text in report.sections]
    if report.skipped and PARITY_EXPECTED and "shared" in item.fixturenames:
        vars(report).pop("wasxfail", None)
        report.outcome = "failed"
        report.longrepr = f"With {SHARED}, a parity test may not skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"no reference material at {SHARED}; set TASKKIT_SHARED")
    return SHARED


@pytest.fixture
def caplog(caplog, monkeypatch):
    """Holds what a run logs, which does not reach the root logger."""
    logger = logging.getLogger("taskkit")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    return caplog


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the tests' arrays out of the user's cache. The hub's downloads stay where they are."""
    hub = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface").expanduser()
    os.environ.setdefault("HF_HOME", str(hub))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
