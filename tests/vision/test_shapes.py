import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from taskkit_plugins.vision import scene


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(16, 90), st.integers(16, 90), st.integers(0, 5))
def test_boxes_classes_and_masks_agree(seed, height, width, count):
    drawn, again = (
        scene(np.random.default_rng(seed), (height, width), (count, count)) for _ in range(2)
    )
    assert drawn.image.shape == (height, width, 3) and (drawn.image == again.image).all()
    assert min(count, 1) <= len(drawn.boxes) == drawn.instances.max() <= count
    for number, (box, index) in enumerate(zip(drawn.boxes, drawn.classes, strict=True), 1):
        rows, columns = np.nonzero(drawn.instances == number)
        assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert (drawn.mask[rows, columns] == index + 1).all()
