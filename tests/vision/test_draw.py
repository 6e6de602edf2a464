import numpy as np

from taskkit_plugins.vision.draw import PALETTE, RED, Canvas, captioned, lettering

GREY = np.full((40, 60, 3), 100, np.uint8)
GREY.flags.writeable = False


def colour(index):
    return PALETTE[index, ::-1].tolist()


def test_an_enlarged_canvas_keeps_the_images_coordinates():
    canvas = Canvas(GREY, min_side=240).boxes([[10, 20, 30, 35]], [1], ["cat"])
    image = canvas.points([[[50, 5, 2], [50, 30, 1], [5, 5, 0]]], [[0, 1], [0, 2]]).image
    assert image.shape == (160, 240, 3)
    assert image[110, 40].tolist() == image[139, 80].tolist() == colour(2)
    assert len(np.unique(image[64:78, 42:60, 1])) > 10  # the caption's letters
    assert (image[20, 200].tolist(), image[120, 200].tolist()) == (colour(1), colour(2))
    assert (image[70, 200] == 255).all()
    assert (image[10:30, :150] == 100).all()  # neither the unseen point, nor its line


def test_captions_stay_inside_a_tiny_picture():
    image = Canvas(GREY[:8, :8]).boxes([[6, 0, 8, 3]], [300], ["a very long name"]).image
    assert image.shape == (8, 8, 3) and (image[0, 0] != 100).any()


def test_overlapping_polygons_are_tinted_alike():
    square = np.array([[0, 0], [20, 0], [20, 20], [0, 20]])
    image = Canvas(GREY).polygons([square, square + 10], RED).image
    assert image[15, 15].tolist() == image[5, 5].tolist() == [85, 85, 118]
    assert (image[35, 50] == 100).all()


def test_a_mask_is_tinted_by_class_with_a_key_beside_it():
    mask = np.repeat(np.uint8([[0, 3, 255]]), 20, axis=1).repeat(40, axis=0)
    image = Canvas(GREY).mask(mask, {3: "road"}).image
    expected = (np.array([colour(0), colour(3), [255] * 3]) + 100) / 2
    assert np.abs(image[30, [10, 30, 50]] - expected).max() <= 0.5
    assert (image[:, 60:] == colour(3)).all(axis=2).any()


def test_lettering_keeps_its_height_unless_it_must_shrink_to_fit():
    assert len(lettering("ace", 20)) == len(lettering("Ågy", 20)) == len(lettering("", 20))
    assert lettering("a long line of text", 20, max_width=50).shape[1] == 50
    assert captioned(GREY, "a long line of text", 48)[54:].min() == 0
