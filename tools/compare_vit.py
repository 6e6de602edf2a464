"""Compare the ViT backbone with Hugging Face's `transformers`, on the published weights.

    python tools/compare_vit.py IMAGE --transformers PYTHON

PYTHON has torch and transformers. The exit code is 1 if any output differs by over 0.001.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from taskkit import runtime

MODELS = {"facebook/dinov2-small": None, "google/vit-base-patch16-224": 0.5}
SIZES = [(224, 224), (150, 332)]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_THEIRS = """
import sys, numpy, torch, transformers
name, *files = sys.argv[1:]
model = transformers.AutoModel.from_pretrained(name).eval()
keys = {"interpolate_pos_encoding": True} if "google" in name else {}
for file in files:
    with torch.no_grad():
        tokens = model(torch.from_numpy(numpy.load(file)), **keys).last_hidden_state
    numpy.save(file, tokens.numpy())
"""


def normalised(image: np.ndarray, both: float | None) -> np.ndarray:
    mean, std = (MEAN, STD) if both is None else (both, both)
    return ((image / 255 - mean) / std).transpose(2, 0, 1)[None].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image")
    parser.add_argument("--transformers", metavar="PYTHON", required=True)
    args = parser.parse_args()
    runtime.prepare()
    import paddle

    from taskkit_plugins.vision.nets import ViT

    images = [cv2.resize(cv2.imread(args.image), size[::-1])[..., ::-1] for size in SIZES]
    worst = 0.0
    for name, own_numbers in MODELS.items():
        with TemporaryDirectory() as folder:
            files = [Path(folder, f"{index}.npy") for index in range(len(images))]
            for file, image in zip(files, images, strict=True):
                np.save(file, normalised(image, own_numbers))
            subprocess.run([args.transformers, "-c", _THEIRS, name, *files], check=True)
            expected = [np.load(file)[0] for file in files]
        whole, dense = (ViT(3, name.split("/")[1], f"hf://{name}", maps=m) for m in (None, [12]))
        whole.load_pretrained()
        dense.set_state_dict(whole.state_dict())
        for size, image, tokens in zip(SIZES, images, expected, strict=True):
            x = paddle.to_tensor(normalised(image, None))
            vector = whole(x).numpy().ravel() - np.append(tokens[0], tokens[1:].mean(0))
            patches = dense(x).numpy().reshape(tokens.shape[1], -1).T - tokens[1:]
            found = np.abs(vector).max(), np.abs(patches).max()
            worst = max(worst, *found)
            print(f"{name} at {size[0]}x{size[1]}: vector {found[0]:.1e}, map {found[1]:.1e}")
    sys.exit(int(worst > 1e-3))


if __name__ == "__main__":
    main()
