import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from taskkit_plugins.ocr.order import reading_order

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def quad(left, top, width, height=12):
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], float) + (left, top)


def typeset(rng, rows, left=0, top=0):
    """Lines of one to five uneven words, at most 300 wide."""
    lines = []
    for row in range(rows):
        x, line = left, []
        for width in rng.uniform(20, 52, rng.integers(1, 6)):
            line.append(quad(x, top + 17 * row + rng.uniform(-1, 1), width, rng.uniform(10, 14)))
            x += width + rng.uniform(2, 8)
        lines.append(line)
    return lines


def assert_restored(lines, rng, degrees, scale, columns=False):
    quads = np.array([word for line in lines for word in line])
    turn = np.radians(degrees)
    quads = scale * quads @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    shuffled = rng.permutation(len(quads))
    found = reading_order(quads[shuffled], ["word"] * len(quads), columns)
    assert [len(line) for line in found] == [len(line) for line in lines]
    assert [shuffled[at] for line in found for at in line] == list(range(len(quads)))


@seeded
@given(st.integers(0, 10**6), st.floats(-180, 180), st.floats(0.3, 20))
def test_lines_come_back_in_order_at_any_angle_and_size(seed, degrees, scale):
    rng = np.random.default_rng(seed)
    labels, values = typeset(rng, 8), typeset(rng, 8, left=700)
    assert_restored([a + b for a, b in zip(labels, values, strict=True)], rng, degrees, scale)


@seeded
@given(st.integers(0, 10**6), st.floats(-180, 180), st.floats(0, 17))
def test_columns_are_read_between_their_heading_and_footer(seed, degrees, offset):
    rng = np.random.default_rng(seed)
    body = typeset(rng, 8) + typeset(rng, 5, left=340, top=offset)
    lines = [[quad(10, -40, 400)], *body, [quad(10, 160, 400)]]
    assert_restored(lines, rng, degrees, 1, columns=True)


@seeded
@given(st.lists(st.tuples(*[st.integers(0, 40)] * 4), max_size=12), st.booleans())
def test_any_boxes_are_each_read_once(boxes, columns):
    lines = reading_order(np.array([quad(*box) for box in boxes]), ["a"] * len(boxes), columns)
    assert sorted(at for line in lines for at in line) == list(range(len(boxes)))


def test_a_tall_box_does_not_join_the_lines_beside_it():
    quads = [quad(0, 0, 10, 46), *(quad(x, y, 40) for y in (0, 17, 34) for x in (20, 70))]
    assert reading_order(np.array(quads), ["a"] * 7) == [[1, 2], [0, 3, 4], [5, 6]]


def test_hebrew_runs_from_the_right_and_keeps_a_latin_phrase():
    texts = ["להתראות", "New", "York", "שלום"]
    quads = np.array([quad(50 * at, 0, 40) for at in range(4)])
    assert reading_order(quads, texts) == [[3, 1, 2, 0]]
