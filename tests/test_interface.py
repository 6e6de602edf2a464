"""What a release promises: public names with their parameters, commands with their flags, and
config keys. `tests/releases/` holds each release's copy, which the release check verifies."""

import subprocess
import sys
from pathlib import Path

import pytest

from tools import interface, reference
from tools.check_release import RELEASES

FROZEN = Path(__file__).parent / "releases"


@pytest.fixture(scope="module")
def page():
    """From a fresh process: `typing` orders a union's members as it first saw them."""
    command = [sys.executable, "-c", "from tools import reference; print(reference.page(), end='')"]
    return subprocess.check_output(command, cwd=FROZEN.parents[1], encoding="utf-8")


def test_the_list_of_public_names_is_current():
    assert interface.lines() == interface.FILE.read_text().splitlines(), "run: make generated"


def test_the_config_reference_is_current(page):
    assert page == reference.PAGE.read_text(), "run: make generated"


@pytest.mark.parametrize("version", RELEASES)
def test_a_releases_names_and_flags_still_hold(version):
    assert not list(interface.name_breaks((FROZEN / version / "interface.txt").read_text()))


@pytest.mark.parametrize("version", RELEASES)
def test_a_releases_config_keys_still_hold(version, page):
    assert not list(interface.key_breaks((FROZEN / version / "reference.md").read_text(), page))


@pytest.mark.parametrize(
    ("released", "broken"),
    [
        ("taskkit.listing(items)", False),
        ("taskkit.listing(items, most)", False),
        ("taskkit.listing(items, *, most=12)", False),
        ("taskkit_plugins.vision.ImageTask.to_json(prediction)", False),  # inherited
        ("taskkit train --data --config", False),
        ("taskkit.listing(items, most=10)", True),
        ("taskkit.listing(things, most=12)", True),
        ("taskkit.listing(most, items)", True),
        ("taskkit.listing(items, most=12, *, colour=None)", True),
        ("taskkit.listing(items=(), most=12)", True),
        ("taskkit.counted(number)", True),
        ("taskkit.train(config, data=None, overrides=None, resume=False)", True),
        ("taskkit.import_module", True),  # it is there, but not in __all__
        ("taskkit.Gone.member", True),
        ("Run.gone", True),
        ("taskkit train --gone", True),
        ("taskkit train -d/--data", True),
        ("taskkit gone", True),
    ],
)
def test_a_name_may_gain_but_not_lose(released, broken):
    assert len(list(interface.name_breaks(released))) == broken


@pytest.mark.parametrize(
    ("then", "now", "broken"),
    [
        ("`a = 1`", "`b: int`, `a* = 1`", False),
        ("`a = 1`", "`a = 1.0`", False),
        ("**`a: int`**", "`a = 1`", False),
        ('`a: "x" or "y" = "x"`', '`a: "z" or "y" or "x" = "x"`', False),
        ("`a = [1, 2]`", "`a: int or [int, int] = [1, 2]`", False),
        ('`a: {"x": float}`', "`a: {x, y}`", False),
        ("`a: {x, y}`", "`a: {x, z, w}`", True),
        ("`a = 1`", "`b = 1`", True),
        ("`a = 1`", "`a = 2`", True),
        ("`a: int`", "`a = 2`", True),
        ("`a* = 1`", "`a = 1`", True),
        ("`a: int`", "**`a: int`**", True),
        ("`a = 1`", "`a = 1`, **`b: int`**", True),
        ('`a: "x" or "y" = "x"`', '`a: "x" or "z" = "x"`', True),
        ('`a = "x"`', '`a: "x" or "y" = "x"`', True),
        ("`a: [str or int, ...] or int`", "`a: [str or int, ...]`", True),
    ],
)
def test_a_key_may_gain_but_not_lose(then, now, broken):
    row = "## `cls`\n| head | `Head` | Text. | {} |".format
    assert len(list(interface.key_breaks(row(then), row(now)))) == broken


def test_a_component_may_change_chapter_but_not_leave_a_task():
    row = "## {}\n| head | `Head`{} | Text. |  |\n## `cls`\n## `det`".format
    everywhere, both = row("Every task", ""), row("Several tasks", " (cls, det)")
    assert not list(interface.key_breaks(everywhere, both))
    assert list(interface.key_breaks(both, row("`cls`", ""))) == ["det head Head is gone"]
