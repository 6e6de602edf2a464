"""Protein models: one of three encoders under one of four heads."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from taskkit import Dataset, Layout, Node, Sample, Shared, Task, UserError
from taskkit_proteins.data import UNKNOWN_LABEL, find_layout, read_fasta

# What each head is trained, decoded and scored with, unless the config says otherwise.
_HEADS = {
    "MaskedResidues": ("CrossEntropy", "FillMasks", "Perplexity"),
    "ResidueLabels": ("CrossEntropy", "BestLabels", "ResidueAccuracy"),
    "SequenceClass": ("CrossEntropy", "BestClass", "Accuracy"),
    "SequenceValue": ("SquaredError", "Value", "Spearman"),
}


def _in(module: str, *names: str) -> dict[str, str]:
    return {name: f"taskkit_proteins.{module}:{name}" for name in names}


class Proteins(Task):
    """Proteins: masked residues, a label per residue, or a class or value per sequence."""

    contract = 1
    configs = Path(__file__).parent / "configs"
    components = {
        "dataset": _in("data", "Fasta", "Table", "GeneratedProteins"),
        "transform": _in("transforms", "Crop", "RandomCrop", "Tokenize", "MaskResidues")
        | _in("transforms", "EncodeLabels", "EncodeClass", "EncodeValue"),
        "batch_transform": _in("transforms", "Pad"),
        "architecture": _in("network", "Network"),
        "encoder": _in("encoders", "Transformer", "LSTM", "ResNet"),
        "head": _in("network", *_HEADS),
        "loss": _in("network", "CrossEntropy", "SquaredError"),
        "postprocess": _in("scoring", "FillMasks", "BestLabels", "BestClass", "Value"),
        "metric": _in("scoring", "Perplexity", "ResidueAccuracy", "Accuracy", "Spearman"),
    }

    def __init__(self, encoding: Shared[str | None] = None) -> None:
        self.encoding = encoding

    def defaults(self, config: Mapping[str, Any]) -> Node:
        head = config["Architecture"].get("Head")
        parts = _HEADS.get(str(head.get("name") if isinstance(head, dict) else head), ())
        sections = ("Loss", "PostProcess", "Metric")
        return {section: {"name": name} for section, name in zip(sections, parts, strict=False)}

    def find_data(self, folder: Path) -> Layout:
        return find_layout(folder, self.encoding)

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        data = train()
        samples = [data[index] for index in range(len(data))]
        labels = set("".join(sample.get("labels", "") for sample in samples)) - {UNKNOWN_LABEL}
        classes = {sample["label"] for sample in samples if "label" in sample}
        return {"residue_labels": sorted(labels), "classes": sorted(classes)}

    def read_inputs(self, item: Any) -> Iterator[Sample]:
        """A FASTA file, or a sequence in capitals."""
        if isinstance(item, dict):
            yield item
        elif isinstance(item, str) and item.isupper() and item.replace("_", "").isalpha():
            yield {"sequence": item, "meta": {"source": item}}
        elif isinstance(item, str | os.PathLike):
            for record in read_fasta(Path(item), self.encoding).values():
                yield {"sequence": record.text, "meta": {"source": record.name}}
        else:
            raise UserError(f"{item!r:.40}: expected a FASTA file, or a sequence such as MKTAYIA.")

    def describe(self, prediction: Mapping[str, Any]) -> str:
        return str(next(iter(prediction.values())))
