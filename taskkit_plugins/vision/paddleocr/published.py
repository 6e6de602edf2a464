"""The models that PaddleOCR publishes, under Apache-2.0, on the Hugging Face hub.

Reading takes a model's ONNX edition, which needs no Paddle. Training takes the Paddle edition.
"""

from taskkit import Node, Published
from taskkit_plugins.vision.paddleocr.folder import ONNX_GRAPH, PADDLE_GRAPH, PARAMETERS, SETTINGS

# The ONNX edition's revision, and the SHA-256 of its graph and of its settings.
_PINS: dict[str, tuple[str, str, str | None]] = {
    "PP-OCRv6_small_det": (
        "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
        "d73e0058b7a8086bbd57f3d10b8bcd4ff95363f67e06e2762b5e814fe9c9410e",
        "193f435274bf9f0b5f71a929bbfbcf148282df7e633b34e7c373e8f44741b516",
    ),
    "PP-OCRv6_small_rec": (
        "b8f84f0b80c529de40b4fbb3544b84fa7233a513",
        "5435fd747c9e0efe15a96d0b378d5bd157e9492ed8fd80edf08f30d02fa24634",
        "ab078671bb49f06228eadccd34f1bb501e157f7a047095ffb943ba81512c77d1",
    ),
    "PP-OCRv6_tiny_det": (
        "2ba1506c0380b8f0b03dd142459aac66d4421f6c",
        "193bab7a04fca699a6c82e6abb5b81bdb28177f0abd4062552b04908dafb19f8",
        None,
    ),
    "PP-OCRv6_tiny_rec": (
        "2612ab37152ae0a677521bae4e1e3d4fb4cf7c30",
        "9ef676d6ed3c88256a2d92c640c44f25b0c40947e111b14b8be8f594091563e6",
        "66170210bad538e83fff3c4a3867e547d6bf20b50d64b20347c4b913f3034ea1",
    ),
    "PP-OCRv6_medium_det": (
        "61323801669c338b7891481ec7bac61ce31b576a",
        "eb13b44b25bb36f89528b68720af8a61d9cf381176107f465db1757b65d086e1",
        "7298d5ead546584af2504d03355f881ac7a7bc0eb1e282d3e159277c1d0af871",
    ),
    "PP-OCRv6_medium_rec": (
        "50c7eacafc52fa7bcf4194e8cd08e46f8558504b",
        "9c09abf0957f7968c7586464b7397b84ad2387a0497a351af40e9acc71b673ba",
        "991b700facf5b50a7de193468207d5f4255b538dde0d312ae3b7c7a9b6873129",
    ),
    "PP-OCRv5_mobile_det": (
        "e6f4fa85f00e168c862bc462aebca69eef9b3d3d",
        "a431985659dc921974177a95adcfbb90fd9e51989a5e04d70d0b75f597b6e61d",
        None,
    ),
    "PP-OCRv5_mobile_rec": (
        "ed152b8b495f84de93cda5709d768548a9127622",
        "da72dc72ca4dc220df0dfde68c1dedc31c58d3e76a25871122e5056227d50092",
        None,
    ),
    "PP-LCNet_x0_25_textline_ori": (
        "aea1f18d97338aaf84b463f90192f2820524a00a",
        "94a6a0a0425f2b5f08b5df72086f2d72abe40f1d22f6d12d2cd83674f11f2ff3",
        None,
    ),
    "PP-LCNet_x1_0_doc_ori": (
        "7330ab7039123e46af2dc03154b9969aa412c61d",
        "af9a0a4f317ff0709ce752067807f819cb15d883f8ecad89f28df1c6ee2d9c92",
        None,
    ),
}
_PARAMETER_HASHES = {
    "PP-OCRv6_small_det": "5043d4ccc8d63402ccea8feefcee4db57077431a873e78d2191836a178a492da",
    "PP-OCRv6_small_rec": "406e1e689c9a7fbb04178007a3fe10cf852afe7bf8bb3bc6dbb9d532b13bd907",
}
# Quicker settings, for the weights whose scores tools/benchmark_ocr.py shows to hold with them.
_HALF = {"Global.engine_dtype": "bfloat16"}
_QUICKER: dict[str, Node] = {
    "PP-OCRv6_small_det": _HALF,
    "PP-OCRv6_small_rec": _HALF | {"Eval.dataset.transforms.RecResizeImg.condense": 0.62},
}
_SCRIPTS = {
    "en": "English",
    "latin": "Latin script",
    "korean": "Korean",
    "eslav": "Russian, Belarusian and Ukrainian",
    "cyrillic": "Cyrillic script",
    "arabic": "Arabic script",
    "devanagari": "Devanagari",
    "th": "Thai",
    "el": "Greek",
    "te": "Telugu",
    "ta": "Tamil",
}


def _models(summaries: dict[str, str]) -> dict[str, Published]:
    models = {}
    for name, summary in summaries.items():
        revision, graph, settings = _PINS.get(name, ("main", None, None))
        repository = f"hf://PaddlePaddle/{name}"
        files = {SETTINGS: None, PADDLE_GRAPH: None, PARAMETERS: _PARAMETER_HASHES.get(name)}
        models[name] = Published(
            summary,
            f"{repository}_onnx@{revision}",
            {SETTINGS: settings, ONNX_GRAPH: graph},
            for_training=Published(summary, repository, files),
            overrides=_QUICKER.get(name, {}),
        )
    return models


DETECTORS = _models(
    {
        "PP-OCRv6_tiny_det": "2 MB",
        "PP-OCRv6_small_det": "10 MB; the default of `taskkit ocr`",
        "PP-OCRv6_medium_det": "59 MB",
        "PP-OCRv5_mobile_det": "5 MB",
        "PP-OCRv5_server_det": "84 MB",
    }
)
RECOGNISERS = _models(
    {
        "PP-OCRv6_tiny_rec": "4 MB; Latin script and Chinese",
        "PP-OCRv6_small_rec": "20 MB; Latin script, Chinese and Japanese; the default",
        "PP-OCRv6_medium_rec": "73 MB; Latin script, Chinese and Japanese",
        "PP-OCRv5_mobile_rec": "16 MB; English, Chinese and Japanese",
        "PP-OCRv5_server_rec": "81 MB; English, Chinese and Japanese",
    }
    | {f"{code}_PP-OCRv5_mobile_rec": script for code, script in _SCRIPTS.items()}
)
CLASSIFIERS = _models(
    {
        "PP-LCNet_x0_25_textline_ori": "1 MB; whether a line is upside down",
        "PP-LCNet_x1_0_textline_ori": "7 MB; whether a line is upside down",
        "PP-LCNet_x1_0_doc_ori": "7 MB; a page's quarter turns",
    }
)
