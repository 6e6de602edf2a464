"""The installed packages that matter, those that clash, and the right Paddle for this machine."""

import re
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from taskkit.errors import install_paddle

_RIVALS = {
    "paddle": ["paddlepaddle", "paddlepaddle-gpu"],
    "cv2": [
        *("opencv-python-headless", "opencv-python"),
        *("opencv-contrib-python-headless", "opencv-contrib-python"),
    ],
    "onnxruntime": ["onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino"],
}
EXTRAS = {
    "export": "paddle2onnx",
    "mlflow": "mlflow-skinny",
    "openvino": "openvino",
    "pdf": "pikepdf",
    "serve": "fastapi",
    "tensorboard": "tensorboardX",
    "tiff": "imagecodecs",
    "video": "av",
    "wandb": "wandb",
}
"""A package by which each extra is known."""
_CUDA_BUILDS = [(12, 9), (12, 6), (11, 8)]


def installed(*names: str) -> dict[str, str]:
    """Give the version of each of these packages that is there."""
    found = {}
    for name in names:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def providers(module: str) -> dict[str, str]:
    return installed(*_RIVALS[module])


def clashes() -> list[str]:
    """Name the packages that overwrite each other's files."""
    return [
        f"{' and '.join(found)} own the same module, {module}, so it is a mix of both. Run "
        f"`python -m pip uninstall {' '.join(found)}`, then install only one."
        for module in _RIVALS
        if len(found := providers(module)) > 1
    ]


def driver_cuda() -> tuple[int, int] | None:
    """Ask NVIDIA's driver for the newest CUDA that it runs."""
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(["nvidia-smi"], capture_output=True, text=True, timeout=20).stdout
        if found := re.search(r"CUDA Version: *(\d+)\.(\d+)", said):
            return int(found[1]), int(found[2])
    return None


def install_line(cuda: tuple[int, int] | None) -> str:
    """Give the command that installs the newest build of Paddle which the driver runs."""
    build = next((build for build in _CUDA_BUILDS if cuda and build <= cuda), None)
    return install_paddle("{}{}".format(*build) if build else None)
