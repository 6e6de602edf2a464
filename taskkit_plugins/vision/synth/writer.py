"""What to write and in which font: the user's words, or invented ones."""

import string
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random

from taskkit import UserError, counted, log, read_text
from taskkit_plugins.vision.synth.fonts import Font, load_fonts, require_shaping

DEFAULT_CHARACTERS = string.digits + string.ascii_letters + ".,:-/()$%&#?"
_TRIES = 50
# Repeats weigh the parts roughly as English does.
_ONSETS = "b c c d d f g h h j k l l m m n n p p qu r r s s t t t v w y z br ch cl cr fr pl pr sh st th th tr wh"  # noqa: E501
_VOWELS = "a a a a e e e e e e i i i i o o o o u u y ai ea ee ia ie io oo ou"
_CODAS = "b c ck ct d d f ff g k l l ll m n n n nd ng nt p r r r rt s s s ss st t t tt w x y z"
_PARTS = [part.split() for part in (_ONSETS, _VOWELS, _CODAS)]
_NUMBERS = ["#", "##", "##", "###", "####", "#####", "########", "#.#", "##.##", "#,###"]
_NUMBERS += ["##/##/##", "#/##", "###-####", "##:##", "$###", "$##,###", "##%", "(###)"]
_DRESSES = ["{}:", "{}:", "{},", "{},", "{}.", "{}.", "({})", "{})", "({}", "{}?", "{}-", "#{}"]


class Writer:
    """Draws a text together with a font that has all of its glyphs."""

    def __init__(
        self,
        fonts: Sequence[Path] = (),
        words: Path | None = None,
        characters: Sequence[str] | None = None,
        max_length: int = 25,
        encoding: str | None = None,
    ) -> None:
        self.fonts = load_fonts(fonts)
        self.max_length = max_length
        self.words = self._read(words, encoding) if words else []
        if not words:
            self._set_alphabet("".join(characters or DEFAULT_CHARACTERS))
        self.characters = sorted(set().union(*self.words) if words else self._alphabet)
        require_shaping("".join(self.characters))

    def _drawable(self, text: str) -> bool:
        return any(font.covers(text) for font in self.fonts)

    def _read(self, path: Path, encoding: str | None) -> list[str]:
        listed = [" ".join(line.split()) for line in read_text(path, encoding).split("\n")]
        listed = [word for word in listed if word]
        short = [word for word in listed if len(word) <= self.max_length]
        kept = [word for word in short if _visible(word) and self._drawable(word)]
        if len(short) < len(listed):
            count, most = len(listed) - len(short), counted(self.max_length, "character")
            log.warning(f"{path}: left out {counted(count, 'word')} over {most}.")
        if lost := sorted(set(short) - set(kept)):
            words = counted(len(lost), "word")
            log.warning(f"{path}: left out {words} that no font can draw: {lost[:3]}")
        if not kept:
            raise UserError(
                f"{path}: none of its words can be drawn. List one word per line, "
                f"of up to {self.max_length} characters, and name fonts that cover their script."
            )
        return kept

    def _set_alphabet(self, characters: str) -> None:
        wanted = [char for char in dict.fromkeys(characters) if not char.isspace()]
        self._alphabet = {char for char in wanted if self._drawable(char)}
        if lost := "".join(char for char in wanted if char not in self._alphabet):
            log.warning(
                f"No font has {len(lost)} of the {len(wanted)} characters ({lost[:20]!r}), so "
                "generated text lacks them. Name fonts that have them."
            )
        self._starts = [char for char in wanted if char in self._alphabet and _visible(char)]
        if not self._starts:
            raise UserError("No font has any of the characters. Name fonts for their script.")
        self._scripts = defaultdict(list)
        for char in sorted(self._alphabet):
            self._scripts[_script(char)].append(char)
        latin = sum(char.isascii() for char in self._starts) / len(self._starts)
        letters = len(self._alphabet.intersection(string.ascii_letters))
        self._wordlike = 0.95 * latin if letters >= 26 else 0.0

    def word(self, random: Random, font: Font | None = None) -> tuple[str, Font]:
        """A word, in `font` if that has its glyphs and otherwise in one that does."""
        for _ in range(_TRIES):
            text = random.choice(self.words) if self.words else self._invent(random)
            chosen = font or random.choice(self.fonts)
            if chosen.covers(text):
                return text, chosen
            if able := [other for other in self.fonts if other.covers(text)]:
                return text, random.choice(able)
        text = random.choice(self._starts)  # the alphabet is spread thinly over the fonts
        return text, next(other for other in self.fonts if other.covers(text))

    def line(self, random: Random, count: int) -> tuple[str, Font]:
        """Up to `count` words, as many as fit the length limit and one font."""
        text, font = self.word(random)
        for _ in range(count - 1):
            longer = f"{text} {self.word(random, font)[0]}"
            if len(longer) <= self.max_length and font.covers(longer):
                text = longer
        return text, font

    def _invent(self, random: Random) -> str:
        if random.random() < self._wordlike:
            cased = (c if c in self._alphabet else c.swapcase() for c in _wordlike(random))
            text = "".join(char for char in cased if char in self._alphabet)
            if text:
                return text[: self.max_length]
        first = random.choice(self._starts)
        length = random.randint(1, min(self.max_length, 8))
        return first + "".join(random.choices(self._scripts[_script(first)], k=length - 1))


def _visible(text: str) -> bool:
    return any(unicodedata.category(char)[0] in "LNPS" for char in text)


def _script(char: str) -> str:
    return "ASCII" if char.isascii() else unicodedata.name(char, "").partition(" ")[0]


def _wordlike(random: Random) -> str:
    """A number or a pronounceable word, cased and punctuated as in running text."""
    if random.random() < 0.18:
        pattern = random.choice(_NUMBERS)
        return "".join(random.choice(string.digits) if c == "#" else c for c in pattern)
    word = "".join(
        random.choice(parts)
        for _ in range(random.choice((1, 1, 2, 2, 2, 3)))
        for parts, chance in zip(_PARTS, (0.85, 1.0, 0.55), strict=True)
        if random.random() < chance
    )
    word = random.choice((word, word, word.capitalize(), word.upper()))
    return random.choice(_DRESSES).format(word) if random.random() < 0.2 else word
