"""`--nproc`: run one call as several ranks on this machine."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from taskkit import runtime
from taskkit.errors import UserError
from taskkit.process import Child, Payload
from taskkit.signals import Stopped, StopRequest

T = TypeVar("T")


def launch(call: Callable[[], T], count: int) -> T:
    """Run `call` as `count` ranks, and return rank 0's result. The first to fail ends them all."""
    if count < 1 or runtime.ranks() > 1:
        raise UserError(
            f"--nproc {count}: give a count of 1 or more, and none under another launcher."
        )
    if sys.platform != "linux":
        raise UserError("--nproc: ranks need gloo or NCCL, and so Linux. Leave it out here.")
    payload = Payload({"run": lambda _: call()})
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        store = f"127.0.0.1:{probe.getsockname()[1]}"
    with payload.file, ExitStack() as stack:
        ranks = []
        for rank in range(count):
            ranks.append(Child(f"Rank {rank}", payload, _environment(rank, count, store)))
            stack.callback(ranks[-1].close)

        def pass_on(_: int) -> None:
            for child in ranks:
                child.process.send_signal(signal.SIGTERM)

        with StopRequest(pass_on) as stop:
            results = [child.submit("run", None) for child in ranks]
            done = wait(results, return_when=FIRST_EXCEPTION).done
            errors = [error for result in done if (error := result.exception())]
            if any(isinstance(error, Stopped) for error in errors):
                errors = [results[0].exception() or errors[0]]  # it may still be saving
        if errors and stop.signal and not isinstance(errors[0], UserError):
            raise Stopped(stop.signal)
        if errors:
            raise errors[0]
        return results[0].result()


def _environment(rank: int, count: int, store: str) -> dict[str, str]:
    environment = dict(os.environ)
    threaded = "paddle" in sys.modules and runtime.threads() > 1
    if threaded and environment.get("OMP_NUM_THREADS") == "1":
        del environment["OMP_NUM_THREADS"]  # Paddle wrote it, not the user
    environment.setdefault("GLOO_SOCKET_IFNAME", socket.if_nameindex()[0][1])
    return environment | {
        "PADDLE_TRAINER_ID": str(rank),
        "PADDLE_TRAINERS_NUM": str(count),
        "PADDLE_LOCAL_SIZE": str(count),
        "PADDLE_MASTER": store,
        "PADDLE_CURRENT_ENDPOINT": store,
        "PADDLE_TRAINER_ENDPOINTS": ",".join([store] * count),
        "FLAGS_selected_gpus": str(rank),
    }


def remove_environment_logs() -> None:
    """Delete the environment, secrets included, that `paddle.distributed.launch` logs."""
    if folder := os.environ.get("PADDLE_LOG_DIR"):
        for pattern in ("envlog.*", "backup_env.*.json", f"*.{os.environ.get('POD_NAME')}.log"):
            for path in Path(folder).glob(pattern):
                path.unlink(missing_ok=True)
        os.environ.pop("PADDLE_BACKUP_ENV_PATH", None)
