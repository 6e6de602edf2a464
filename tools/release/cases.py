"""What a release makes, and what both sides then do with it. `check_release.py` runs this file.

It runs under each side's own interpreter, so it uses only the public interface. `make` writes data,
runs and exports. `use` writes `use.json`, with an answer for each case.
"""

import argparse
import io
import json
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import distributions, entry_points
from pathlib import Path
from typing import Any

import folders
import numpy as np
from safetensors.numpy import load_file

import taskkit

Answer = dict[str, Any]
FRUGAL = {
    "Global.use_visualdl": False,
    "Global.print_batch_step": 1,
    "Train.loader.num_workers": 0,
    "Eval.loader.num_workers": 0,
}
FEW = {"Train.loader.batch_size_per_card": 2, "Eval.dataset.limit": 2}
RESNET = {"Architecture.Backbone": {"pretrained": None, "frozen_stages": 0, "stages": 2}}
EMA = {"Averaging": {"name": "EMA"}}
LEFT = 2
"""A run is stopped this many steps before its end, just after an evaluation."""


@dataclass(frozen=True)
class Run:
    config: str
    data: str | None
    steps: int
    overrides: dict[str, Any] = field(default_factory=dict)
    score: str | None = None
    """A metric that must be well above 0, so that agreeing on it means something."""

    @property
    def task(self) -> str:
        return self.config.removesuffix(".yml").split("_")[0]


def _window(size: list[int]) -> dict[str, Any]:
    return {"Train.dataset.transforms.RandomWindow.size": size}


SEG = RESNET | {"Global.short_side": 64, "Train.dataset.transforms.RandomWarp.size": [48, 48]}
REC = {"Train.loader.batch_size_per_card": 8, "Optimizer.lr.learning_rate": 0.01}
REC |= {"Architecture.Backbone.layers": [[32, 2, 2], [16, 2, 2]], "Global.max_text_length": 5}
REC |= {"Architecture.Neck.hidden_size": 32}
OBJDET = {
    "Global.image_size": 64,
    "Architecture.Backbone": {"name": "DarkNet", "width": 8, "blocks": [0, 1, 0, 0, 0]},
    "Architecture.Neck": {"widths": [16, 16, 16], "depth": 0},
    "Optimizer.lr.learning_rate": 0.01,
    "PostProcess.score_threshold": 0.2,
}
MODELS = {
    "det": Run("det_db.yml", "det-list-split", 50, _window([64, 64]), "hmean"),
    "rec": Run("rec_crnn.yml", "rec-list-split", 100, REC, "acc"),
    "cls": Run(
        "cls_resnet.yml", "cls-folders-split", 30, RESNET | {"Global.image_size": 24}, "acc"
    ),
    "seg": Run(
        "seg_unet.yml", "seg-folders-split", 30, SEG | {"Architecture.Neck.widths": [8, 16]}, "miou"
    ),
    "objdet": Run("objdet_yolov3.yml", "objdet-voc-split", 100, OBJDET, "map50"),
    "tagging": Run("tagging.yml", None, 30, {"Eval.dataset.count": 20} | EMA, "f1"),
    "protein": Run("protein_structure.yml", None, 10, {"Eval.dataset.count": 8}, "acc"),
    "superres": Run("superres.yml", None, 10, {"Eval.dataset.count": 4}, "psnr"),
    "east": Run("det_east.yml", "det-list-split", 80, _window([96, 64]), "hmean"),
    "srn": Run("rec_srn.yml", "rec-list-split", 100, REC, "acc"),
    "deeplab": Run("seg_deeplab.yml", "seg-folders-split", 30, SEG, "miou"),
}
TASKS = ["det", "rec", "cls", "seg", "objdet"]
DEMOS = [run.config for run in MODELS.values() if run.task in TASKS]
INPUTS = {"tagging": "Kara Lovin left for Suto", "protein": "MAELKQVIYFWGPNDS"}
QUICK = {
    *(f"model {name}" for name in [*TASKS, "tagging", "protein", "superres"]),
    *("pruned cls", "int8-tuning cls", "export cls-int8", "export cls-paddle"),
    *(f"layout {name}-whole" for name in ["det-icdar", "rec-labelme", "rec-lmdb", "cls-list"]),
    *(f"layout {name}-whole" for name in ["seg-list", "objdet-coco", "objdet-yolo"]),
}


def runs() -> Iterator[tuple[str, Run]]:
    """Every run that the release stops, each after the one that it starts from."""

    def tuning(model: str, weights: str, changes: Answer, **fields: Any) -> Run:
        start = {"Global.pretrained_model": weights, "Optimizer.lr.learning_rate": 1e-4}
        overrides = MODELS[model].overrides | start | changes
        return replace(MODELS[model], steps=2 + LEFT, overrides=overrides, **fields)

    for name, run in MODELS.items():
        yield f"model {name}", run
    for task in TASKS:
        yield f"pruned {task}", tuning(task, f"pruned {task}.safetensors", {})
    for task, ranges in ("cls", "moving_average"), ("det", "pact"):
        yield f"int8-tuning {task}", tuning(task, f"model {task}", {"Quantization.ranges": ranges})
    for name in folders.FOLDERS:
        task, small = name.split("-")[0], {"Train.loader.batch_size_per_card": 2}
        yield f"layout {name}", tuning(task, f"model {task}", small, data=name)
    for name in DEMOS:  # at full size and on generated data, so too slow to learn
        yield f"demo {Path(name).stem}", Run(name, None, 2 + LEFT, FEW)


def exports() -> Iterator[tuple[str, str, Answer]]:
    """Every export: its name, the run that it is of, and its options."""
    for name in MODELS:
        if name not in INPUTS:  # their networks do not convert
            yield f"export {name}-onnx", f"model {name}", {}
    for task in [*TASKS, *INPUTS]:
        yield f"export {task}-paddle", f"model {task}", {"format": "paddle"}
    for task in "cls", "seg":
        yield f"export {task}-int8", f"model {task}", {"int8": True}
    yield "export det-int8-tuned", "int8-tuning det", {}
    yield "export objdet-pruned", "pruned objdet", {}
    yield "export cls-fixed", "model cls", {"fixed_shape": True}


class Watcher:
    """A callback that keeps the training records, and may send SIGTERM before a step."""

    def __init__(self, stop_at: int = 0) -> None:
        self.stop_at, self.records = stop_at, []

    def on_log(self, record: Answer) -> None:
        self.records.append(record)
        if record["step"] == self.stop_at - 1:
            signal.raise_signal(signal.SIGTERM)


class Started(Exception):
    """Ends a run once its data and network are built. The class is the callback that raises it."""

    @staticmethod
    def on_start(*_: object) -> None:
        raise Started


class Cases:
    def __init__(self, kept: Path, quick: bool) -> None:
        self.source, self.made, self.quick = kept / "source", kept / "made", quick
        self.runs = {name: run for name, run in runs() if name in QUICK or not quick}
        self.exports = [export for export in exports() if export[0] in QUICK or not quick]

    def data(self, name: str | None) -> Path | None:
        return self.made / "data" / name if name else None

    def train(self, run: Run, folder: str, **options: Any) -> Any:
        length = {"Global.max_steps": run.steps, "Global.eval_batch_step": run.steps - LEFT}
        overrides = FRUGAL | length | run.overrides | {"Global.save_model_dir": folder}
        return taskkit.train(run.config, self.data(run.data), overrides, **options)

    def make(self) -> Iterator[tuple[str, Callable[[], Answer]]]:
        for name in folders.FOLDERS:
            folders.write(self.data(name))
        for task in TASKS:
            folders.write_inputs(self.made / "inputs" / task, task)
        for name, run in self.runs.items():
            yield name, partial(self.stop, name, run)
        for name, model, options in self.exports:
            yield name, partial(self.export, name, model, options)

    def export(self, name: str, model: str, options: Answer) -> Answer:
        return {"scores": taskkit.export(model, out=name, **options).scores}

    def stop(self, name: str, run: Run) -> Answer:
        if name.startswith("pruned"):
            taskkit.prune(f"model {run.task}", flops=0.1, out=f"{name}.safetensors")
        with suppress(KeyboardInterrupt):
            self.train(run, name, callbacks=[Watcher(run.steps - LEFT)])
            raise AssertionError("the run did not stop")
        return {}

    def use(self) -> Iterator[tuple[str, Callable[[], Answer]]]:
        for name, run in self.runs.items():
            yield name, partial(self.use_run, name, run)
        for name, model, _ in self.exports:
            yield name, partial(self.use_model, self.made / name, self.runs[model])
        for path in sorted(self.source.glob("**/configs/**/*.yml")):
            yield f"config {path.stem}", partial(self.use_config, path)
        yield "command ocr", self.read_pages

    def use_model(self, model: Path, run: Run) -> Answer:
        scores = taskkit.evaluate(model, details="details.jsonl")
        assert not run.score or scores[run.score] > 0.15, f"{run.score} is too low: {scores}"
        details = [json.loads(line) for line in Path("details.jsonl").read_text().splitlines()]
        images = self.made / "inputs" / (run.task if run.task in TASKS else "cls")
        predictions = taskkit.load(model).predict(INPUTS.get(run.task, images))
        assert not any("error" in prediction for prediction in predictions), predictions
        if run.score and "boxes" in predictions[0]:
            assert any(len(prediction["boxes"]) for prediction in predictions), "nothing is found"
        return {"scores": scores, "details": details, "predictions": predictions}

    def use_run(self, name: str, run: Run) -> Answer:
        folder = self.made / name
        answer = self.use_model(folder, run)
        if name.startswith("pruned"):
            answer["untuned"] = self.use_model(self.made / f"{name}.safetensors", run)
        if name.startswith("layout") and not self.quick:
            answer["train split"] = taskkit.evaluate(folder, split="train")
            split = None if name.endswith("whole") else "test"
            answer["--data"] = taskkit.evaluate(folder, data=self.data(run.data), split=split)
        ways = {"repeating the command": partial(self.train, run, "resumed")}
        if not self.quick:
            ways["its config.yml"] = partial(taskkit.train, "resumed/config.yml")
        for way, train in ways.items():
            shutil.rmtree("resumed", ignore_errors=True)
            shutil.copytree(folder, "resumed")
            result = train(resume=True, callbacks=[watcher := Watcher()])
            steps = [record["step"] for record in watcher.records]
            assert steps == list(range(run.steps - LEFT + 1, run.steps + 1)), f"it ran {steps}"
            answer[f"resumed by {way}"] = {
                "step": result.step,
                "epochs": [record["epoch"] for record in watcher.records],
                "log of lr": np.log([record["lr"] + 1e-12 for record in watcher.records]),
                "resumed_score": result.scores[run.score] if run.score else None,
            }
            if run.task not in TASKS:  # a plugin's own transforms repeat, so all its state must
                tensors = load_file("resumed/latest.safetensors")
                sizes = {key: np.log(np.abs(value).sum() + 1e-12) for key, value in tensors.items()}
                sizes = {key: sizes[key] for key in sizes if not key.startswith("files/")}
                answer[f"resumed by {way}"]["log of each tensor's sum"] = sizes
        return answer

    def use_config(self, path: Path) -> Answer:
        """Start a run from a released config. A recipe of a built-in task gets a --data folder."""
        task, data, overrides = path.stem.split("_")[0], None, FRUGAL | {"Global.max_steps": 1}
        if path.parent.name == "recipes" and task in TASKS:
            data = self.data(MODELS[task].data)
            if task in ("cls", "seg", "objdet"):
                overrides |= {"Architecture.Backbone.pretrained": None}
        if path.stem.endswith("int8"):  # it needs a trained model, so takes that one's network
            overrides |= MODELS[task].overrides
            overrides |= {"Global.pretrained_model": self.made / f"model {task}"}
        shutil.rmtree("output", ignore_errors=True)
        with suppress(Started):
            run = taskkit.train(path, data, overrides | FEW, callbacks=[Started] * self.quick)
            return {"step": run.step, "metrics": dict.fromkeys(run.scores)}
        return {}

    def read_pages(self) -> Answer:
        [command] = entry_points(group="console_scripts", name="taskkit")
        models = [f"--{task}={self.made}/model {task}" for task in ("det", "rec")]
        with redirect_stdout(io.StringIO()) as printed:
            assert not command.load()(["ocr", f"{self.made}/inputs/det", *models, "--json"])
        assert '"confidence"' in printed.getvalue(), "nothing is read"
        pages = json.loads(printed.getvalue())
        for page in pages:  # 0.1.0 gave the characters' mean, which hid the mistakes
            page["words"] = [word | {"confidence": None} for word in page["words"]]
        return {"pages": pages}


def require_own_code(source: Path) -> None:
    """Refuse a process that has any of the other side's modules or entry points."""
    homes = source, Path(sys.prefix, "lib")
    for name, module in list(sys.modules.items()):
        if name.startswith("taskkit"):
            home = homes[name.split(".")[0] not in ("taskkit", "taskkit_plugins")]
            for path in getattr(module, "__path__", None) or [module.__file__]:
                assert Path(path).is_relative_to(home), f"{name} is from {path}, not {home}"
    ours = [found for found in distributions() if found.name.startswith("taskkit")]
    for found in ours:
        assert Path(found.locate_file("")).is_relative_to(homes[1]), f"{found.name} is not ours"
    [core] = (found for found in ours if found.name == "taskkit")
    assert json.loads(core.read_text("direct_url.json"))["url"] == source.as_uri()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("verb", choices=["make", "use"])
    parser.add_argument("source", type=Path, help="where this side's taskkit must come from")
    parser.add_argument("kept", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", default="")
    arguments, answers = parser.parse_args(), {}
    require_own_code(arguments.source)
    for name, case in getattr(Cases(arguments.kept, arguments.quick), arguments.verb)():
        if arguments.only not in name:
            continue
        started = time.monotonic()
        try:
            answers[name] = case()
        except taskkit.UserError as error:
            answers[name] = {"raised": str(error)}
        except Exception:
            answers[name] = {"raised": traceback.format_exc(-4).strip()}
        print(f"=== {name}: {time.monotonic() - started:.1f} s", flush=True)
    require_own_code(arguments.source)
    Path(f"{arguments.verb}.json").write_text(json.dumps(answers, default=lambda x: x.tolist()))


if __name__ == "__main__":
    main()
