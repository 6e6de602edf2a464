"""Score recognisers on generated text that is unlike a fine-tune's data, as in docs/fine-tuning.md.

    python tools/forgetting.py --fonts DIR MODEL [MODEL ...]

DIR holds fonts that no model trained on here, one of them Chinese. The documented figures used
Debian's fonts-liberation and fonts-wqy-microhei.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import taskkit
from taskkit_plugins.vision.synth.text import SyntheticText

COUNT = 150
ACCENTED = """
    déjà été français hôtel forêt garçon où Noël École crème sœur château première numéro
    Straße größer Müller über Bücher schön Prüfung Gebühr Änderung März zurück Köln
    año mañana corazón está también días España número teléfono dirección según país
    não ação você São coração informações città perché però più Málaga smörgås blåbær
"""
# The first level of GB 2312: the 3,755 commonest Chinese characters.
CHINESE = [bytes([0xB0 + n // 94, 0xA1 + n % 94]).decode("gb2312") for n in range(3755)]


def generated(fonts: Path) -> dict[str, list[taskkit.Sample]]:
    common = {"count": COUNT, "fonts": [fonts], "height": (28, 48), "degrade": 0.2}
    with TemporaryDirectory() as folder:
        (words := Path(folder, "words.txt")).write_text("\n".join(ACCENTED.split()), "utf-8")
        datasets = {
            "Lines": SyntheticText(max_words=5, max_text_length=40, **common),
            "Accents": SyntheticText(words=words, max_words=3, **common),
            "Chinese": SyntheticText(characters=CHINESE, **common),
        }
    return {name: [dataset[at] for at in range(COUNT)] for name, dataset in datasets.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--fonts", type=Path, required=True, metavar="DIR")
    arguments = parser.parse_args()
    sets = generated(arguments.fonts)
    print(f"| Model | {' | '.join(sets)} |\n|---|{'---|' * len(sets)}")
    for name in arguments.models:
        model, cells = taskkit.load(name), []
        for samples in sets.values():
            read = model.predict([sample["image"] for sample in samples])
            right = sum(a["text"] == b["label"] for a, b in zip(read, samples, strict=True))
            cells.append(f"{right / COUNT:.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
