"""`taskkit.fetch`, and weights named by an address, against servers on loopback."""

import hashlib
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.model import download

WEIGHTS = pickle.dumps({"weight": np.arange(50_000, dtype="float32")})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        status, headers, body = self.server.answers.get(self.path, (404, {}, b""))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked, self.answers = [], {}

    def offer(self, path, body, status=200, headers=None):
        self.answers[path] = (
            status,
            {"Content-Length": len(body)} if headers is None else headers,
            body,
        )
        return f"http://127.0.0.1:{self.server_port}{path}"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    return tmp_path / "cache/taskkit/weights"


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def fetch(url):
    return download.fetch_weights(url, "Global.pretrained_model")


@pytest.mark.slow
def test_a_run_starts_from_a_url_and_never_needs_it_again(server, cache, train, tensors):
    first = train().folder
    url = server.offer("/get?id=7", (first / "best_accuracy.safetensors").read_bytes())
    key = f"Global.pretrained_model={url}"
    assert main(["check", "-c", "toy.yml", "-o", key]) == 0
    assert server.asked == ["/get?id=7"]
    run = train(key, "Global.epoch_num=1")
    local = train(f"Global.pretrained_model={first}", "Global.epoch_num=1")
    np.testing.assert_equal(tensors(run), tensors(local))
    assert url in (run.folder / "config.yml").read_text()

    shutil.rmtree(cache)
    config = run.folder / "config.yml"
    assert taskkit.train(config, overrides=["Global.epoch_num=2"], resume=True).step == 10
    taskkit.evaluate(run)
    taskkit.evaluate(config=config)
    assert len(server.asked) == 1


def test_a_config_evaluates_and_exports_a_pdparams_url(server, train, tensors):
    run = train("Global.save_model_dir=elsewhere")
    url = server.offer("/w.pdparams", pickle.dumps(tensors(run, "best_accuracy", "model/")))
    model = {"config": "toy.yml", "overrides": {"Global.pretrained_model": url}}
    assert taskkit.evaluate(**model)["mae"] == pytest.approx(run.scores["mae"])
    exported = taskkit.export(out="out", format="paddle", **model)
    assert exported.scores["mae"] == pytest.approx(run.scores["mae"], abs=1e-5)
    assert len(server.asked) == 1


def test_the_cache_is_keyed_by_the_whole_url(server):
    bodies = [pickle.dumps({"weight": np.full(2, value)}) for value in range(3)]
    paths = ["/a/w.pdparams", "/b/w.pdparams", "/a/w.pdparams?v=2"]
    urls = list(map(server.offer, paths, bodies))
    assert [fetch(url).read_bytes() for url in urls * 2] == bodies * 2
    assert server.asked == paths


def test_those_who_ask_together_share_one_download(server, cache):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(fetch, [server.offer("/w", WEIGHTS)] * 4))
    assert server.asked == ["/w"] and [path.read_bytes() for path in paths] == [WEIGHTS]


def test_a_redirect_is_followed_and_a_terminal_shows_progress(server, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    url = server.offer("/old%20name", b"", 302, {"Location": server.offer("/new", WEIGHTS)})
    assert fetch(url.replace("%20", " ")).read_bytes() == WEIGHTS
    said = capsys.readouterr()
    assert "200k/200k" in said.err and not said.out


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((b"", 404), "the server answers 404"),
        ((WEIGHTS[:99], 200, {"Content-Length": 500}), "broke off.*99 bytes read, 401 more"),
        ((WEIGHTS[:-99], 200, {}), "not a whole checkpoint or .pdparams file"),
        ((b"ff\r\nabc", 200, {"Transfer-Encoding": "chunked"}), "broke off"),
        ((b"",), "not a whole checkpoint"),
        ((b"<!DOCTYPE html><HTML>Sign in</HTML>",), "a web page"),
    ],
)
def test_a_bad_answer_is_explained_and_leaves_nothing(server, cache, answer, reason):
    url = server.offer("/w.pdparams", *answer)
    with pytest.raises(UserError, match=f"{re.escape(url)}: .*{reason}.*pretrained_model=null"):
        fetch(url)
    assert not list(cache.iterdir())
    assert fetch(server.offer("/w.pdparams", WEIGHTS)).read_bytes() == WEIGHTS


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "timed out")])
def test_no_answer_is_explained(cache, train, monkeypatch, listens, reason):
    monkeypatch.setattr(download, "TIMEOUT", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if listens:
            deaf.listen()
        with pytest.raises(UserError, match=f"{reason}.*local copy"):
            train(f"Global.pretrained_model=http://127.0.0.1:{deaf.getsockname()[1]}/w")
    assert not list(cache.iterdir()) and not list(Path().glob("output/*/config.yml"))


def test_a_cache_that_cannot_be_written_names_the_variable(server):
    Path("cache").touch()
    with pytest.raises(UserError, match="XDG_CACHE_HOME"):
        fetch(server.offer("/w", WEIGHTS))


def test_a_hash_is_checked_on_arrival_and_in_the_cache(server, cache):
    url, right = server.offer("/notes.txt?v=1", b"abc"), hashlib.sha256(b"abc").hexdigest()
    for wrong in [(url, "0" * 64), (f"{url}#sha256={'0' * 64}",)]:
        with pytest.raises(UserError, match=f"its SHA-256 is {right}, and should be 0000"):
            taskkit.fetch(*wrong)
        assert not list(cache.iterdir())
    path = taskkit.fetch(url, right.upper())
    assert (path.suffix, path.read_bytes()) == (".txt", b"abc")
    assert taskkit.fetch(f"{url}#sha256={right}") == path and len(server.asked) == 3
    path.write_bytes(b"damaged")
    assert taskkit.fetch(url, right).read_bytes() == b"abc"


@pytest.mark.parametrize("address", ["weights.bin", "ftp://127.0.0.1/w", "hf://model"])
def test_an_address_of_another_form_is_explained(address):
    with pytest.raises(UserError, match="hf://"):
        taskkit.fetch(address)


@pytest.fixture
def hub(server, tmp_path):
    """Offers files as the hub does. `environment` points a new process at it."""

    def offer(revision, file, body):
        commit = hashlib.sha1(revision.encode()).hexdigest()
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        headers = {"Content-Length": len(body), "ETag": etag, "X-Repo-Commit": commit}
        server.offer(f"/me/net/resolve/{revision}/{file}", body, headers=headers)

    offer.environment = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_CACHE": str(tmp_path / "hub/hub"),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "HF_HUB_OFFLINE": "0",
    }
    return offer


FETCH_EACH = """
import sys, taskkit
for address in sys.argv[1:]:
    try:
        print(taskkit.fetch(address).read_text())
    except taskkit.UserError as error:
        print(error)
"""


@pytest.mark.slow
def test_every_command_takes_an_address_as_its_model(server, train, tensors):
    run = train("Architecture.name=toy_channels:Chain")
    body = (run.folder / "best_accuracy.safetensors").read_bytes()
    url = server.offer("/best", body)
    pinned, trusted = f"{url}#sha256={hashlib.sha256(body).hexdigest()}", {"allow_imports": True}
    with pytest.raises(UserError, match="MODEL: cannot download.*its SHA-256 is"):
        taskkit.evaluate(f"{url}#sha256={'0' * 64}")
    assert taskkit.evaluate(pinned, **trusted) == run.scores
    assert taskkit.evaluate(overrides={"Global.checkpoints": url}, **trusted) == run.scores
    point = {"x": np.ones(4, "float32")}
    assert taskkit.load(url, **trusted).predict(point) == taskkit.load(run, **trusted).predict(
        point
    )
    exported = taskkit.export(url, out="out", format="paddle", **trusted)
    assert exported.scores == pytest.approx(run.scores, abs=1e-5)
    pruned = taskkit.prune(url, flops=0.3, out="small.safetensors", **trusted)
    assert pruned.after.flops < pruned.before.flops and len(server.asked) == 2


@pytest.mark.slow
def test_a_run_resumes_from_the_hub(hub, train, tensors, command):
    whole = train("Global.save_epoch_step=2")
    hub("v1", "half.safetensors", (whole.folder / "iter_epoch_2.safetensors").read_bytes())
    keys = ["Global.checkpoints=hf://me/net@v1/half.safetensors", "Global.save_model_dir=again"]
    done = command("train", "-c", "toy.yml", "-o", *keys, **hub.environment)
    assert done.returncode == 0 and "at step 10" in done.stderr
    np.testing.assert_equal(tensors("again"), tensors(whole))


@pytest.mark.slow
def test_the_hub_serves_revisions_and_files_once_each(server, hub):
    def fetched(*addresses):
        command = [sys.executable, "-c", FETCH_EACH, *addresses]
        environment = os.environ | hub.environment
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    hub("main", "model.safetensors", b"new")
    hub("v1", "model.safetensors", b"old")
    hub("v1", "sub/names.txt", b"names")
    good = ["hf://me/net", "hf://me/net@v1", "hf://me/net@v1/sub/names.txt"]
    *bodies, absent, altered = fetched(*good, "hf://me/net@v2", f"hf://me/net#sha256={'0' * 64}")
    assert bodies == ["new", "old", "names"]
    assert "hf://me/net@v2" in absent and "404" in absent
    assert f"its SHA-256 is {hashlib.sha256(b'new').hexdigest()}" in altered
    server.answers.clear()
    assert fetched(*good) == bodies
