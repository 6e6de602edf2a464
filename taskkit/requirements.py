"""What to tell someone who lacks a library that only some commands need."""

import sys
from importlib.util import find_spec

from taskkit.errors import UserError


def require_paddle() -> None:
    if find_spec("paddle") is None:
        raise UserError(
            "PaddlePaddle is not installed. For the CPU, run:\n"
            '  python -m pip install "paddlepaddle>=3.2.2,<3.4"\nFor a GPU (CUDA 12.6):\n'
            '  python -m pip install "paddlepaddle-gpu>=3.2.2,<3.4" '
            "--extra-index-url https://www.paddlepaddle.org.cn/packages/stable/cu126/"
        )


def require_for_onnx(module: str) -> None:
    if find_spec(module) is not None:
        return
    if module == "paddle2onnx" and sys.version_info >= (3, 13):
        raise UserError(
            "paddle2onnx, which converts to ONNX, needs Python 3.12 or older. Export with one of "
            "those, or use --format paddle."
        )
    raise UserError(
        f"ONNX needs {module}, which is not installed. Install taskkit with its `export` extra, "
        f"or run:\n  python -m pip install {module}"
    )
