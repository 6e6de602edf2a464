"""Comparing the labels with the dictionary, the length limit and the network, before training."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import partial

from taskkit import Inspection, Sample, SkipSample, UserError, listing
from taskkit_plugins.rec.crnn.codec import CTCLabelEncode, steps_needed
from taskkit_plugins.rec.join import PIXELS_A_STEP, RecConAug
from taskkit_plugins.rec.labels import LabelEncode, is_right_to_left
from taskkit_plugins.vision.images import image_of, probe
from taskkit_plugins.vision.labels import Texts, source_of
from taskkit_plugins.vision.transforms import RecResizeImg

_SHOWN = 20
# An Arabic word that starts with teh marbuta, which only ever ends one.
_REVERSED = re.compile(r"(?<!\S)\u0629[\u0621-\u064a]")


class LabelCheck:
    """Checks every label, and reports at the end, when the setting that would fit is known."""

    def __init__(self, inspection: Inspection) -> None:
        self.problems, self.training = inspection.problems, inspection.mode == "train"
        self.counts, self.generated = inspection.counts, inspection.generated
        self.texts = Texts()
        transforms = inspection.transforms
        scales = [resize for step in transforms for resize in getattr(step, "resizes", ())]
        if scales and any(hasattr(step, "image_shape") for step in transforms):
            raise UserError(
                "Train.sampler resizes the images, and so does one of Train.dataset.transforms. "
                "Remove that transform, or set Train.sampler to null."
            )
        # Of several scales, the narrowest limits the labels.
        transforms = transforms + sorted(scales, key=lambda resize: resize.image_shape[2])
        self.sizer = "Train.sampler.scales" if scales else "image_shape"
        self.joiner = next((t for t in transforms if isinstance(t, RecConAug)), None)
        self.encoder = next((t for t in transforms if isinstance(t, LabelEncode)), None)
        self.resize = next((t for t in transforms if isinstance(t, RecResizeImg)), None)
        shape = next((t.image_shape for t in transforms if hasattr(t, "image_shape")), None)
        self.steps = math.inf
        if shape and hasattr(inspection.model, "positions"):
            positions = inspection.model.positions(shape)
            self.steps = positions if isinstance(self.encoder, CTCLabelEncode) else math.inf
        self.width = shape[2] if shape else 0
        self.unknown: Counter[str] = Counter()
        self.folded: Counter[str] = Counter()
        self.places: dict[str, list[str]] = {
            kind: [] for kind in ("unknown", "folded", "long", "unfit", "wide")
        }
        self.longest = self.most_steps = self.usable = 0

    def run(self, samples: Iterable[Sample]) -> None:
        if self.encoder is None:
            raise UserError(
                "The transforms encode no labels. Add CTCLabelEncode, or SRNLabelEncode for SRN."
            )
        if self.joiner:
            self._require_joins_fit(self.joiner, self.encoder)
        read = 0
        for sample in samples:
            try:
                size = probe(image_of(sample), partial(self.problems.add, where=source_of(sample)))
            except SkipSample as error:
                self.problems.reject(error, source_of(sample))
                continue
            read += 1
            self._look(self.encoder, str(sample["label"]), size, source_of(sample))
        self._report(self.encoder)
        if not self.generated:
            self.texts.report(self.problems)
        if self.training and read and not self.usable:
            lines = "".join(f"\n  {line}" for line in self.problems.lines())
            raise UserError(f"No training label can be learned, of {read} read:{lines}")

    def _require_joins_fit(self, joiner: RecConAug, encoder: LabelEncode) -> None:
        key, changes = "Train.dataset.transforms.RecConAug", []
        if joiner.max_text_length > encoder.max_text_length:
            changes.append(f"{key}.max_text_length={encoder.max_text_length}")
        if joiner.steps > self.steps:
            changes.append(f"'{key}.image_shape=[{joiner.height},{self.steps * PIXELS_A_STEP},3]'")
        if changes:
            raise UserError(
                "RecConAug would join labels that are too long for Global.max_text_length or for "
                f"the network's time steps. Add -o {' '.join(changes)}"
            )

    def _look(self, encoder: LabelEncode, label: str, size: tuple[int, int], source: str) -> None:
        text = label.strip()
        ids, unknown = encoder.encode(text)
        self.counts["characters"] += len(text)
        self.texts.add(text, source)
        if encoder.lowercase and self.training and not self.generated and text != text.lower():
            self.folded.update(char for char in text if char != char.lower())
            self.places["folded"].append(source)
        widened = bool(self.resize and self.resize.too_wide(size))
        if text != label:
            self.problems.add("a label has spaces at an end; they are removed", source)
        if not text:
            fate = "training passes over it" if self.training else "only no text scores as right"
            self.problems.add(f"a label is empty; {fate}", source)
        if encoder.text_direction == "ltr" and is_right_to_left(text):
            self.problems.add("a label runs right to left; set Global.text_direction: rtl", source)
        if encoder.text_direction == "rtl" and _REVERSED.search(text):
            self.problems.add("a label seems to be reversed; write it in reading order", source)
        if unknown:
            self.unknown.update(unknown)
            self.places["unknown"].append(source)
        if widened:
            self.places["wide"].append(source)
        if len(ids) > encoder.max_text_length:
            self.longest = max(self.longest, len(ids))
            self.places["long"].append(source)
        elif steps_needed(ids) > self.steps and (self.training or not widened):
            self.most_steps = max(self.most_steps, steps_needed(ids))
            self.places["unfit"].append(source)
        elif ids:
            self.usable += 1

    def _report(self, encoder: LabelEncode) -> None:
        fate = "it is not trained on" if self.training else "it is still scored"
        listed, capitals = (
            listing([f"{char!r} x{count}" for char, count in tally.most_common()], _SHOWN)
            for tally in (self.unknown, self.folded)
        )
        remedy = "Add them to Global.character_dict_path, or set it to auto"
        if set(self.unknown) == {" "} and not encoder.lowercase:
            remedy = "Set Global.use_space_char: true"
        fitting = 8 * math.ceil(self.most_steps * self.width / self.steps / 8)
        causes = {
            "unknown": f"a label has characters that the dictionary lacks ({listed}); "
            + (f"it trains without them. {remedy}" if self.training else "it scores as wrong"),
            "folded": f"a label has capitals ({capitals}), which a null dictionary learns as small "
            "letters. To keep them, set Global.character_dict_path to auto",
            "long": f"a label is longer than Global.max_text_length ({encoder.max_text_length}); "
            f"{fate}. {self.longest} would fit them all",
            "unfit": f"a label needs more than the network's {self.steps} time steps; {fate}. "
            f"A width of {fitting} in {self.sizer} would fit them all",
            "wide": "an image is wider than RecResizeImg's max_squeeze allows; "
            + (
                f"training squeezes it, unlike evaluation. Widen {self.sizer}"
                if self.training
                else "it is read at its own width"
            ),
        }
        for kind, sources in self.places.items():
            for source in sources:
                self.problems.add(causes[kind], source)
