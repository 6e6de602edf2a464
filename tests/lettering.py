"""A toy script that takes seconds to learn: coloured letters on a black underline."""

import numpy as np

COLOURS = {"r": (0, 0, 200), "g": (0, 160, 0), "b": (200, 0, 0)}
WORDS = [a + b + c for a in COLOURS for b in COLOURS for c in COLOURS if a != b != c]


def write(text, rng=None):
    """A page, and its regions."""
    image, regions = np.full((128, 128, 3), 255, np.uint8), []
    for row, line in enumerate(text.splitlines()):
        for column, word in enumerate(line.split()):
            x, y = np.array([12 + 60 * column, 16 + 36 * row]) + (
                rng.integers(-7, 8, 2) if rng else 0
            )
            for at, letter in enumerate(word):
                image[y : y + 12, x + 14 * at : x + 14 * at + 14] = COLOURS[letter]
            image[y + 12 : y + 16, x : x + 42] = 0
            points = np.array([[0, 0], [42, 0], [42, 16], [0, 16]]) + (x, y)
            regions.append({"transcription": word, "points": points.tolist()})
    return image, regions


def samples():
    """30 labelled pages, and their words cut out loosely."""
    rng, pages, crops = np.random.default_rng(0), [], []
    for _ in range(30):
        image, regions = write("\n".join(map(" ".join, rng.choice(WORDS, (3, 2)))), rng)
        pages.append({"image": image, "label": regions})
        for region in regions:
            (left, top), _, (right, bottom), _ = region["points"] + rng.integers(-3, 4, (4, 2))
            crops.append(
                {"image": image[top:bottom, left:right].copy(), "label": region["transcription"]}
            )
    return pages, crops
