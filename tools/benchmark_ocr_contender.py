"""A contender of benchmark_ocr.py: PACKAGE ENGINE. It answers each line, a JSON list of files."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import resources

Read = Callable[[list[str]], list[str]]
FILES = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}


def taskkit(engine: str) -> Read:
    from taskkit_plugins.ocr import Reader

    reader = Reader(engine=engine)
    return lambda files: [page.text for page in reader.read(files)]


def rapidocr(engine: str) -> Read:
    """Its defaults, but on one thread, which is where it spends the least CPU time."""
    sys.modules["openvino_telemetry"] = None
    import cv2
    import onnxruntime
    from rapidocr import EngineType, RapidOCR

    cv2.setNumThreads(1)
    # The wheel's own files are named, since it would download others for OpenVINO.
    models, settings = resources.files("rapidocr") / "models", {}
    for stage, name in FILES.items():
        settings[f"{stage}.engine_type"] = EngineType(engine)
        settings[f"{stage}.model_path"] = str(models / name)
    facts = onnxruntime.InferenceSession(settings["Rec.model_path"]).get_modelmeta()
    keys = tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt")  # noqa: SIM115
    print(facts.custom_metadata_map["character"], end="", file=keys, flush=True)
    settings["Rec.rec_keys_path"] = keys.name
    settings["EngineConfig.onnxruntime.intra_op_num_threads"] = 1
    settings["EngineConfig.openvino.inference_num_threads"] = 1
    settings["EngineConfig.openvino.enable_cpu_pinning"] = False
    pipeline = RapidOCR(params=settings | {"Global.log_level": "error"})
    for stage in ("det", "cls", "rec"):  # it would open them at the first page
        getattr(pipeline, f"_load_{stage}_model")()
    return lambda files: [" ".join(pipeline(file).txts or ()) for file in files]


def main(package: str, engine: str) -> None:
    read = {"taskkit": taskkit, "rapidocr": rapidocr}[package](engine)
    for line in sys.stdin:
        started = time.process_time()
        texts = read(json.loads(line))
        print(json.dumps({"texts": texts, "seconds": time.process_time() - started}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
