import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskkit import Context, SkipSample, UserError
from taskkit_plugins.rec import TextRecognition
from taskkit_plugins.rec.crnn.codec import CTCLabelDecode, CTCLabelEncode, steps_needed
from taskkit_plugins.rec.labels import mirrored
from taskkit_plugins.rec.metric import RecMetric
from taskkit_plugins.rec.srn.codec import SRNLabelDecode, SRNLabelEncode
from taskkit_plugins.vision.text import read_dictionary


def encoded(encoder, label, mode="train"):
    return encoder({"label": label}, Context(np.random.default_rng(0), mode))


def certain(ids, classes):
    return {"logits": 30 * np.eye(classes)[ids][None]}


def flipped(text):
    return "".join(text[index] for index in mirrored(text))


@pytest.mark.parametrize(
    "content",
    [
        b"a\n \nb\n",
        b"\xef\xbb\xbfa\r\n \r\nb",
        "a\r\n \r\nb\r\n".encode("utf-16"),
    ],
)
def test_a_dictionary_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "d.txt").write_bytes(content)
    assert read_dictionary("d.txt") == ["a", " ", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\nb c\n", "d.txt:2: .*one character per line"),
        (b"a 0\nb 1\n", "d.txt:1"),
        ("中文字典\n".encode(), "d.txt:1"),
        (b"\n", "empty"),
        ("中\n".encode("gbk"), "encoding"),
    ],
)
def test_a_malformed_dictionary_is_refused(tmp_path, content, message):
    (tmp_path / "d.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_dictionary("d.txt")


def test_a_line_is_taken_whole_as_in_paddleocr_with_a_warning(tmp_path, caplog):
    (tmp_path / "d.txt").write_text("a \nb\np\t\nch\n \n")
    assert read_dictionary("d.txt") == ["a ", "b", "p\t", "ch", " "]
    assert "3 lines" in caplog.text and "'a ' on line 1, 'p\\t' on line 3, 'ch' on" in caplog.text


def test_an_empty_line_is_a_class_that_reads_as_nothing(tmp_path):
    (tmp_path / "d.txt").write_text("א\n\nב\n\n", encoding="utf-8")
    characters = read_dictionary("d.txt")
    assert characters == ["א", "", "ב", ""]
    logits = 9 * np.eye(5, dtype=np.float32)[None, [1, 2, 3]]
    [read] = CTCLabelDecode(characters, "rtl")({"logits": logits}, {})
    assert read["text"] == "בא" and len(read["character_confidences"]) == 2


def test_duplicates_keep_their_index_and_use_space_char_appends_one_more(tmp_path):
    (tmp_path / "d.txt").write_text("\u3000\na\na\n🇫🇷\n \n", encoding="utf-8")
    derived = TextRecognition("d.txt", use_space_char=True).derive(list)
    assert derived["characters"] == ["\u3000", "a", "a", "🇫🇷", " ", " "]


def test_the_stock_dictionaries_have_their_known_sizes(shared):
    folder = shared / "paddleocr/ppocr/utils"
    assert len(read_dictionary(folder / "en_dict.txt")) == 95
    assert len(read_dictionary(folder / "dict/ppocrv5_dict.txt")) == 18383
    for name, size in (
        ("ru_dict", 125),
        ("german_dict", 143),
        ("th_dict", 81),
        ("bm_dict_add", 3219),
    ):
        assert len(read_dictionary(folder / f"dict/{name}.txt")) == size


def test_a_null_dictionary_is_digits_and_letters_without_case():
    derived = TextRecognition().derive(list)
    sample = encoded(CTCLabelEncode(**derived), "A-0z")
    assert len(derived["characters"]) == 36
    assert sample["label"][: sample["length"]].tolist() == [11, 1, 36]
    assert sample["meta"]["text"] == "A-0z"
    assert RecMetric(lowercase=derived["lowercase"]).main_indicator == "norm_acc"


@pytest.mark.parametrize("label", ["", "--", "aaaa"])
def test_training_passes_over_a_label_that_evaluation_keeps(label):
    encoder = CTCLabelEncode(["a"], max_text_length=3)
    with pytest.raises(SkipSample):
        encoded(encoder, label)
    assert encoded(encoder, label, "eval")["meta"]["text"] == label


def test_ctc_merges_repeats_unless_a_blank_parts_them():
    [prediction] = CTCLabelDecode(["a", "b"])(certain([1, 1, 0, 1, 2, 2, 0], 3), {})
    assert prediction["text"] == "aab"
    assert steps_needed([1, 1, 2, 2]) == 6


def test_confidence_is_the_mean_probability_of_the_characters():
    chances = np.array([[[0.1, 0.8, 0.1], [0.9, 0.05, 0.05], [0.2, 0.2, 0.6]], [[1, 0.1, 0.1]] * 3])
    read, empty = CTCLabelDecode(["a", "b"])({"logits": np.log(chances) + 5}, {})
    assert read["confidence"] == pytest.approx(0.7)
    assert read["character_confidences"] == [0.8, 0.6]
    assert (empty["text"], empty["confidence"]) == ("", 0)


def test_srn_pads_with_the_end_class_and_stops_at_it():
    assert encoded(SRNLabelEncode(["a", "b"], 4), "ba")["label"].tolist() == [1, 0, 3, 3]
    assert SRNLabelDecode(["a", "b"])(certain([1, 1, 3, 0], 4), {})[0]["text"] == "bb"


def test_right_to_left_labels_are_learned_in_image_order_and_read_back():
    label, characters = "אב 12.5 גד", sorted(set("אב 12.5 גד"))
    sample = encoded(CTCLabelEncode(characters, text_direction="rtl"), label)
    ids = sample["label"][: sample["length"]]
    assert [characters[i - 1] for i in ids] == ["ד", "ג", *" 12.5 ", "ב", "א"]
    [prediction] = CTCLabelDecode(characters, "rtl")(certain(ids, len(characters) + 1), {})
    assert prediction["text"] == label


def test_a_latin_phrase_keeps_its_order_and_separate_numbers_swap():
    assert list(flipped("א New York ב")) == ["ב", *" New York ", "א"]
    assert list(flipped("א 12 34")) == [*"34 12 ", "א"]


@settings(derandomize=True, max_examples=300)
@given(st.text("אبab12٣ .,-()\u064e", max_size=12))
def test_mirroring_twice_gives_the_text_back(text):
    assert flipped(flipped(text)) == text


def scored(pairs, **options):
    metric = RecMetric(**options)
    batch = {"meta": [{"text": label} for label, _ in pairs]}
    sums = metric.measure([{"text": text} for _, text in pairs], batch)
    return metric.summarize(sums), "\n".join(metric.report(sums))


def test_scores_are_against_the_raw_label():
    scores, report = scored([("a b", "ab"), ("a-b", "ab"), ("Ok", "Ok"), ("--", "")])
    assert scores == pytest.approx(
        {"acc": 1 / 4, "norm_acc": 3 / 4, "norm_edit_dis": 7 / 12, "cer": 4 / 10, "empty": 1 / 4}
    )
    assert "'a b' -> 'ab'" in report


def test_the_report_says_what_picks_the_best_and_that_early_silence_is_usual():
    _, report = scored([("ab", "")], lowercase=True)
    assert "norm_acc picks the best" in report
    assert "100% of the predictions are empty" in report
    assert not RecMetric("cer").higher_is_better
