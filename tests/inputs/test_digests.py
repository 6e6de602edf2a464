from pathlib import Path

import cv2
import numpy as np

from taskkit_plugins.vision.text import TEXT_DATASETS

ICDARDataSet, TextCrops = TEXT_DATASETS["ICDARDataSet"], TEXT_DATASETS["TextCrops"]


def test_an_edited_label_changes_the_digest_and_a_move_does_not():
    def digests(folder, text):
        Path(folder).mkdir()
        cv2.imwrite(f"{folder}/page.png", np.zeros((20, 40, 3), np.uint8))
        Path(folder, "gt_page.txt").write_text(f"1,2,30,2,30,15,1,15,{text}\n")
        return ICDARDataSet(folder).digest(), TextCrops(lambda: ICDARDataSet(folder)).digest()

    first, moved, edited = digests("a", "cat"), digests("b", "cat"), digests("c", "cot")
    assert first == moved
    assert first[0] != edited[0] and first[1] != edited[1]
