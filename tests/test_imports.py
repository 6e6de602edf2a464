import subprocess
import sys

import pytest

SCRIPT = """
import sys
sys.modules["paddle"] = None
from taskkit.config.registry import Registry, installed

for task in installed("tasks"):
    registry = Registry(task)
    for kind in ("dataset", "transform", "batch_transform", "postprocess", "metric"):
        for name in registry.table.get(kind, ()):
            print(registry.resolve(kind, name).__name__)
"""


@pytest.mark.slow
def test_data_and_scoring_components_need_no_paddle():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "DBPostProcess" in result.stdout
