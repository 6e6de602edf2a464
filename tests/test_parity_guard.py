"""Parity tests may skip only where there is no reference material."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TESTS = """
import pytest

def test_runs(shared): pass
def test_skips_itself(shared): pytest.skip()
@pytest.mark.skip
def test_is_marked(matches_record): pass
@pytest.mark.xfail
def test_is_excused(shared): assert False
def test_is_no_parity_test(): pytest.skip()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("present", "named", "code", "summary"),
    [
        ("other", "", 0, "5 skipped"),
        ("shared", "", 1, "2 failed, 1 passed, 1 skipped, 1 error"),
        ("other", "../other", 1, "2 failed, 1 passed, 1 skipped, 1 error"),
        ("shared", "../misspelt", 1, "1 skipped, 4 errors"),
    ],
)
def test_a_skip_fails_the_run_if_the_folder_is_there_or_named(present, named, code, summary):
    Path(present).mkdir()
    Path("clone/tests").mkdir(parents=True)
    for file in ROOT.glob("tests/*.py"):
        if not file.name.startswith("test_"):
            shutil.copy(file, "clone/tests")
    shutil.copy(ROOT / "pyproject.toml", "clone")
    Path("clone/tests/test_some.py").write_text(TESTS)
    settings = {"TASKKIT_SHARED": named, "PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": ""}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests"],
        cwd="clone",
        env=os.environ | settings | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert f"\n{summary} in " in done.stdout, done.stdout + done.stderr
    assert done.returncode == code
