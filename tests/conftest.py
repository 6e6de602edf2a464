import logging
import os
from pathlib import Path

import pytest

from taskkit import runtime

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
runtime.prepare()

pytest_plugins = ["tests.records"]
SHARED = Path(os.environ.get("TASKKIT_SHARED", Path(__file__).parents[2] / "shared")).resolve()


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


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
