"""Checks the tuned path before its first use, and logs which path is in force and why."""

import logging
import platform
from functools import cache

import numba
import numpy as np
import paddle

from taskkit_plugins.vision.fast import onednn, pointwise, processor
from taskkit_plugins.vision.fast.onednn import Geometry

log = logging.getLogger("taskkit")


class _Unfit(Exception):
    pass


def _self_test() -> None:
    """One product by the kernels and one by oneDNN. Small whole numbers make both exact."""
    x, weight = (np.arange(n, dtype="float32").reshape(-1, 5) % 7 - 3 for n in (165, 15))
    g = Geometry((1, 5, 1, 33), (3, 5, 1, 1), (1, 3, 1, 33), (1, 1), (0, 0), (1, 1), 1)
    tensors = [paddle.to_tensor(a.copy(), place=paddle.CPUPlace()) for a in (x.T, weight)]
    for name, method in (("the kernels", pointwise), ("oneDNN", onednn)):
        result = method.forward(g, tensors[0].reshape(g.x), tensors[1]).numpy()
        if not np.array_equal(result.reshape(3, 33), weight @ x.T):
            raise _Unfit(f"the self-test of {name} gave a wrong result")


@cache
def usable() -> bool:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        log.info("Using Paddle's own layers: the tuned ones need x86-64 Linux")
        return False
    try:
        version = ".".join(map(str, onednn.version()))
        if not version.startswith("3."):  # its constants and signatures go with the first number
            raise _Unfit(f"Paddle has oneDNN {version}, and they need version 3")
        _self_test()
    except Exception as error:  # a missing library or symbol, or any of the compiler's errors
        log.warning(
            "The tuned CPU layers are off, so expect several times the time: %s. Reinstall "
            "paddlepaddle (now %s) and numba (now %s), or set TASKKIT_FAST_CPU=0 to do without.",
            *(str(error).strip().partition("\n")[0], paddle.__version__, numba.__version__),
        )
        return False
    log.info(
        "Tuned CPU layers: %s, %d floats to a vector, oneDNN %s, numba %s",
        *(processor.NAME, processor.LANES, version, numba.__version__),
    )
    return True
