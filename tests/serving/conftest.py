"""Real server processes on loopback, and plain clients for them."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests

ENTRY_POINTS = "[taskkit.services]\necho = toy_service:Echo\n"


class Server:
    def __init__(self, folder, *arguments, **environment):
        self.folder, self.log = folder, folder / "log"
        (info := folder / "toy_service-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-service\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(ENTRY_POINTS)
        (folder / "tmp").mkdir()
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        paths = os.pathsep.join(
            [str(folder), str(Path(__file__).parents[1] / "plugins"), *inherited]
        )
        environment |= {"PYTHONPATH": paths, "TMPDIR": str(folder / "tmp")}
        command = [sys.executable, "-m", "taskkit", "serve", *map(str, arguments), "--port", "0"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stderr=log, cwd=folder, env=os.environ | environment
            )
        self.http = requests.Session()
        self.http.trust_env = False  # no proxy

    def wait_for_start(self):
        def port():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"at http://127\.0\.0\.1:(\d+)", self.log.read_text())

        self.port = int(self.until(port)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.get("/health")

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return found

    def get(self, path, **options):
        return self.http.get(self.url + path, timeout=120, **options)

    def post(self, data=None, query="", **options):
        return self.http.post(f"{self.url}/predict?{query}", data, timeout=120, **options)

    def refusal(self, *arguments, **options):
        response = self.post(*arguments, **options)
        return f"{response.status_code} {response.json()['detail']}"

    def metric(self, name):
        found = re.search(f"^taskkit_{re.escape(name)} (.*)", self.get("/metrics").text, re.M)
        return float(found[1]) if found else 0

    def begin(self, body, length=None):
        """Send a request by hand. It is unfinished if `length` is more than the body's."""
        client = socket.create_connection(("127.0.0.1", self.port), 120)
        head = f"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: {length or len(body)}\r\n\r\n"
        client.sendall(head.encode() + body)
        return client

    @staticmethod
    def answer(client):
        with client, client.makefile("rb") as file:
            head = b"".join(iter(file.readline, b"\r\n")).decode() if file.peek(1) else ""
            length = int(re.search(r"content-length: (\d+)", head)[1])
            return int(head.split()[1]), json.loads(file.read(length))


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """`serve(*arguments, **environment)` starts a server, which lasts as long as the module."""
    servers = []

    def serve(*arguments, **environment):
        servers.append(Server(tmp_path_factory.mktemp("server"), *arguments, **environment))
        servers[-1].wait_for_start()
        return servers[-1]

    yield serve
    for server in servers:
        server.process.kill()
        server.process.wait()
