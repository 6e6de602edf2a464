"""Format version 1, written here byte by byte and not by taskkit.

Users hold such files. If a test fails, change the reader or add a migration, never these values.
"""

import json
import math
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from safetensors.numpy import load_file

import taskkit
from taskkit.cli import main


def split(folder):
    transforms = [
        {"DecodeImage": {"img_mode": "RGB"}},
        {"ClsLabelEncode": None},
        {"NormalizeImage": {"order": "hwc", "mean": [0, 0, 0], "std": [1, 1, 1]}},
        {"ToCHWImage": None},
        {"KeepKeys": {"keep_keys": ["image", "label"]}},
    ]
    return {
        "dataset": {"name": "ClassFolders", "data_dir": folder, "transforms": transforms},
        "loader": {"batch_size_per_card": 2, "num_workers": 0},
    }


CONFIG = {
    "Global": {"max_steps": 8, "save_model_dir": "run", "checkpoints": None, "use_visualdl": False},
    "Architecture": {
        "model_type": "cls",
        "Backbone": {"name": "LeNet"},
        "Head": {"name": "ClsHead"},
    },
    "Loss": {"name": "ClsLoss"},
    "Optimizer": {"name": "Adam", "lr": {"learning_rate": 0}},
    "Averaging": {"name": "EMA", "decay": 0.25},
    "PostProcess": {"name": "ClsPostProcess"},
    "Metric": {"name": "ClsMetric", "main_indicator": "acc"},
    "Train": split("data"),
    "Eval": split("data"),
}
COMMON = {
    "format": 1,
    "package": "taskkit",
    "borrowed": {},
    "config": CONFIG,
    "derived": {"classes": ["dark", "red"]},
    "origin": {},
    "data": {"Train": "2:12e582925678", "Eval": "2:12e582925678"},
}
PROGRESS = {
    "step": 7,
    "best": 1.0,
    "best_step": 7,
    "reference": 1.0,
    "stale": 0,
    "scores": {"acc": 1.0, "samples": 2},
    "window": {"loss": [0.5]},
}
HEADER = COMMON | {
    "taskkit": "0.1.0",
    "edits": [],
    "batch_size": 2,
    "ranks": 1,
    "threads": 1,
    "progress": PROGRESS,
    "resumable": False,
}


def lenet(gain, widths=(6, 16, 120, 84)):
    """Passes redness along channel 0. The logit of `red` is `gain * redness`, that of `dark` 2."""
    weights = {}
    layers = zip(widths, (3, *widths), (5, 5, 5, 1), strict=False)
    for number, (width, before, kernel) in enumerate(layers, 1):
        weight = np.zeros((width, before, kernel, kernel))
        weight[0, 0, kernel // 2, kernel // 2] = 1
        weights[f"backbone.conv{number}.weight"] = weight
        weights[f"backbone.conv{number}.bias"] = np.zeros(width)
    weights["head.fc.weight"] = np.zeros((widths[-1], 2))
    weights["head.fc.weight"][0, 1] = gain
    return weights | {"head.fc.bias": np.array([2, 0])}


def write_checkpoint(path, header, **groups):
    index, body = {"__metadata__": {"taskkit": json.dumps(header)}}, b""
    for group, arrays in groups.items():
        for name, array in arrays.items():
            start, body = len(body), body + np.asarray(array, "<f4").tobytes()
            entry = {"dtype": "F32", "shape": np.shape(array), "data_offsets": [start, len(body)]}
            index[f"{group}/{name}"] = entry
    text = json.dumps(index).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + body)


def write_run():
    Path("run").mkdir()
    Path("run/config.yml").write_text(json.dumps(CONFIG))
    Path("run/metrics.jsonl").write_text('{"step": 7, "split": "eval", "epoch": 7, "acc": 1.0}\n')
    write_checkpoint("run/best_accuracy.safetensors", HEADER, model=lenet(4))
    optimizer = {}
    for name, array in lenet(0).items():
        optimizer[f"{name}/moment1"] = optimizer[f"{name}/moment2"] = np.ones_like(array)
        optimizer[f"{name}/beta1_pow_acc"] = [0.9**8]
        optimizer[f"{name}/beta2_pow_acc"] = [0.999**8]
    groups = {"model": lenet(7), "averaged": lenet(3), "optimizer": optimizer}
    write_checkpoint("run/latest.safetensors", HEADER | {"resumable": True}, **groups)


def write_export(graph, **changes):
    """The same function as `lenet(4)`."""
    Path("export").mkdir()
    weight, bias = np.float32([[0, 4], [0, 0], [0, 0]]), np.float32([2, 0])
    if graph == "onnx":
        model = onnx.parser.parse_model("""
            <ir_version: 8, opset_import: ["" : 17]>
            net (float[N, 3, H, W] image) => (float[N, 2] first, float[N, 2] second) {
                colour = ReduceMean <axes = [2, 3], keepdims = 0> (image)
                first = Gemm (colour, weight, bias)
                second = Softmax (first)
            }""")
        constants = map(onnx.numpy_helper.from_array, (weight, bias), ("weight", "bias"))
        model.graph.initializer.extend(constants)
        onnx.save(model, "export/model.onnx")
    else:
        import paddle

        class Net(paddle.nn.Linear):
            def forward(self, image):
                logits = super().forward(image.mean([2, 3]))
                return logits, paddle.nn.functional.softmax(logits)

        net = Net(3, 2)
        net.set_state_dict({"weight": weight, "bias": bias})
        spec = paddle.static.InputSpec([None, 3, None, None], "float32", "image")
        paddle.jit.save(net, "export/model", [spec])
    files = {path.name: path.stat().st_size for path in Path("export").iterdir()}
    manifest = COMMON | {
        "graph": graph,
        "files": files,
        "inputs": [{"name": "image", "dtype": "float32", "shape": [None, 3, None, None]}],
        "outputs": ["logits", "probs"],
        "versions": {"taskkit": "0.1.0"},
        "verified": {},
    }
    Path("export/export.json").write_text(json.dumps(manifest | changes))


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    for name, red in (("dark", 0), ("red", 255)):
        Path("data", name).mkdir(parents=True)
        Image.new("RGB", (28, 28), (red, 0, 0)).save(f"data/{name}/a.png")


def assert_predicts(model, gain):
    dark, red = taskkit.load(model).predict(["data/dark/a.png", "data/red/a.png"])
    assert (dark["label"], red["label"]) == ("dark", "red")
    expected = [1 / (1 + math.exp(-margin)) for margin in (2, gain - 2)]
    assert [dark["confidence"], red["confidence"]] == pytest.approx(expected, abs=1e-5)
    assert taskkit.evaluate(model)["acc"] == 1


def test_a_run_folder_means_its_best_weights_and_latest_its_averaged_ones():
    write_run()
    assert_predicts("run", gain=4)
    assert_predicts("run/latest.safetensors", gain=3)


def test_a_run_resumes_with_its_step_optimizer_average_and_history():
    write_run()
    assert taskkit.train("run/config.yml", resume=True).step == 8
    saved = load_file("run/latest.safetensors")
    assert saved["model/head.fc.weight"][0, 1] == 7
    assert saved["averaged/head.fc.weight"][0, 1] == pytest.approx(0.25 * 3 + 0.75 * 7)
    assert saved["optimizer/head.fc.weight/moment1"][5, 0] == pytest.approx(0.9)  # no gradient
    assert saved["optimizer/head.fc.weight/beta1_pow_acc"] == pytest.approx(0.9**9)
    records = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
    assert [record["step"] for record in records if record["split"] == "eval"] == [7, 8]


def test_a_pruned_checkpoint_is_narrowed_before_it_loads():
    whole, narrow = lenet(4), lenet(4, widths=(6, 8, 120, 84))
    tensors = {
        name: {"from": whole[name].shape, "to": narrow[name].shape}
        for name in ("backbone.conv2.weight", "backbone.conv2.bias", "backbone.conv3.weight")
    }
    header = HEADER | {"edits": [{"kind": "prune", "tensors": tensors}]}
    write_checkpoint("pruned.safetensors", header, model=narrow)
    assert_predicts("pruned.safetensors", gain=4)


def test_a_quantised_checkpoint_rounds_to_its_stored_ranges():
    edit = {
        "kind": "quantize",
        "ranges": "moving_average",
        "points": [["head.fc", "input"]],
        "layers": {"head.fc": [0]},
        "float": [],
    }
    header = HEADER | {"edits": [edit], "config": CONFIG | {"Quantization": {}}}
    ranges = {"quantization.points.0.range": [0, 0.75]}  # which clips a redness of 1
    write_checkpoint("int8.safetensors", header, model=lenet(4) | ranges)
    assert_predicts("int8.safetensors", gain=3)


@pytest.mark.parametrize("graph", ["onnx", "paddle"])
def test_an_export_predicts(graph):
    write_export(graph)
    assert_predicts("export", gain=4)


def test_format_2_is_format_1_with_checksums(capsys):
    write_export("onnx")
    crc = zlib.crc32((graph := Path("export/model.onnx")).read_bytes())
    header = json.loads((manifest := Path("export/export.json")).read_text())
    manifest.write_text(json.dumps(header | {"format": 2, "checksums": {"model.onnx": crc}}))
    assert_predicts("export", gain=4)
    graph.write_bytes(bytes(graph.stat().st_size))
    assert main(["predict", "export", "data/red/a.png"]) == 2
    assert "is not the file exported" in capsys.readouterr().err

    crc = 0
    for name, values in sorted(lenet(4).items()):
        crc = zlib.crc32(name.encode() + np.float32(values).tobytes(), crc)
    header = HEADER | {"format": 2, "checksums": {"model": crc}}
    write_checkpoint("new.safetensors", header, model=lenet(4))
    assert_predicts("new.safetensors", gain=4)


def test_newer_formats_and_unknown_edits_are_refused(capsys):
    write_export("onnx", format=3)
    write_checkpoint("new.safetensors", {"format": 3}, model={"other": [1]})
    edited = HEADER | {"edits": [{"kind": "graft"}]}
    write_checkpoint("edited.safetensors", edited, model=lenet(4))
    for model, said in [
        ("export", "export has export format 3, and this taskkit reads up to 2"),
        ("new.safetensors", "new.safetensors has checkpoint format 3, and this taskkit reads up"),
        ("edited.safetensors", "edited.safetensors holds a network changed by 'graft'"),
    ]:
        assert main(["predict", model, "data/red/a.png"]) == 2
        message = capsys.readouterr().err
        assert said in message and "Upgrade taskkit" in message
