"""Hold `taskkit serve ocr` under load, and compare it with `taskkit ocr` on the same pages.

    python tools/benchmark_serve.py FOLDER [--clients 32] [--seconds 300] [-- MODEL FLAGS]

It starts its own server on a free loopback port. It exits with 1 if an answer is wrong, lost or
refused, or if the server reaches under 90% of the command's throughput.
"""

import argparse
import json
import os
import re
import secrets
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import cycle
from pathlib import Path

import psutil

TASKKIT = [sys.executable, "-m", "taskkit"]
CLOSE, WANTED = 0.02, 0.9


def run_command(folder: str, flags: list[str]) -> tuple[dict[str, list[dict]], float, float]:
    """Give each file's pages, and the seconds and CPU seconds of reading them all."""
    done = subprocess.run(
        [*TASKKIT, "ocr", folder, "--json", *flags], capture_output=True, text=True
    )
    timed = re.search(r"Pages read: \d+, in ([\d.]+) s \(([\d.]+) s of CPU", done.stderr)
    if done.returncode or not timed:
        sys.exit(f"taskkit ocr failed:\n{done.stderr}")
    files: dict[str, list[dict]] = {}
    for page in json.loads(done.stdout):
        files.setdefault(page["input"], []).append(page)
    return files, float(timed[1]), float(timed[2])


def difference(answer: list[dict], right: list[dict]) -> str | None:
    """Texts and boxes must be equal, and confidences close."""
    if len(answer) != len(right):
        return f"{len(answer)} pages for {len(right)}"
    for ours, theirs in zip(answer, right, strict=True):
        if "error" in ours or len(ours["words"]) != len(theirs["words"]):
            return ours.get("error") or f"{len(ours['words'])} boxes for {len(theirs['words'])}"
        for word, true in zip(ours["words"], theirs["words"], strict=True):
            for key in ("text", "box"):
                if word[key] != true[key]:
                    return f"{word[key]!r} for {true[key]!r}"
            if abs(word["confidence"] - true["confidence"]) > CLOSE:
                return f"confidence {word['confidence']:.3f} for {true['confidence']:.3f}"
        if ours["text"] != theirs["text"]:
            return "the page's text differs"
    return None


class Load:
    """Clients that each send a file, check the answer, and send the next at once."""

    def __init__(self, port: int, token: str, files: dict[str, list[dict]], seconds: float) -> None:
        self.port, self.files, self.end = port, files, time.monotonic() + seconds
        self.headers = {"Authorization": f"Bearer {token}"}
        self.turns, self.lock = cycle(files), threading.Lock()
        self.checked: set[tuple[str, bytes]] = set()  # so that a repeat costs no parsing

    def client(self, _: int) -> list[tuple[str, str, float]]:
        """Give each request's outcome, file and seconds."""
        requests = []
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            while (start := time.monotonic()) < self.end:
                with self.lock:
                    name = next(self.turns)
                outcome = self.request(connection, name)
                requests.append((outcome, name, time.monotonic() - start))
                if outcome.startswith(("lost", "refused")):
                    connection.close()
                    time.sleep(1)
        return requests

    def request(self, connection: HTTPConnection, name: str) -> str:
        try:
            connection.request("POST", "/predict", Path(name).read_bytes(), self.headers)
            response = connection.getresponse()
            body = response.read()
        except (OSError, HTTPException) as error:
            return f"lost: {error!r}"
        if response.status != 200:
            return "refused" if response.status == 503 else f"lost: status {response.status}"
        if (name, body) not in self.checked:
            if fault := difference(json.loads(body), self.files[name]):
                return f"wrong: {fault}"
            self.checked.add((name, body))
        return "right"


def start_server(flags: list[str], token: str) -> tuple[psutil.Popen, int]:
    command = [*TASKKIT, "serve", "ocr", *flags, "--port", "0"]
    environment = os.environ | {"TASKKIT_TOKEN": token}
    server = psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
    for line in server.stderr:
        sys.stderr.write(line)
        if found := re.search(r"Serving ocr at http://127.0.0.1:(\d+)", line):
            threading.Thread(target=sys.stderr.writelines, args=[server.stderr]).start()
            return server, int(found[1])
    sys.exit("The server did not start.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="of pages")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=300)
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    args, flags = parser.parse_args(words[:split]), words[split + 1 :]

    files, wall, cpu = run_command(args.folder, flags)
    count = sum(map(len, files.values()))
    print(f"command   {count / wall:.3f} pages/s, {cpu / count:.2f} CPU s a page ({count} pages)")

    server, port = start_server(flags, token := secrets.token_hex())
    try:
        memory, own, theirs = [], time.process_time(), sum(server.cpu_times()[:2])
        load, start = Load(port, token, files, args.seconds), time.monotonic()
        with ThreadPoolExecutor(args.clients) as pool:
            clients = pool.map(load.client, range(args.clients))
            while time.monotonic() < load.end:
                memory.append(server.memory_info().rss / 1e6)
                time.sleep(0.25)
            requests = [request for client in clients for request in client]
        took = time.monotonic() - start  # until the last answer
        own, theirs = time.process_time() - own, sum(server.cpu_times()[:2]) - theirs
    finally:
        server.terminate()
        code = server.wait()

    outcomes = Counter(outcome.partition(":")[0] for outcome, _, _ in requests)
    answered = [request for request in requests if request[0].startswith(("right", "wrong"))]
    pages = sum(len(files[name]) for _, name, _ in answered)
    ratio = pages / took / (count / wall)
    if answered:
        waits = [seconds for _, _, seconds in answered]
        print(f"server    {pages / took:.3f} pages/s, {theirs / pages:.2f} CPU s a page", end=" ")
        print(f"({pages} pages in {took:.0f} s; {args.clients} clients used {own:.1f} CPU s)")
        print(f"latency   median {statistics.median(waits):.1f} s, longest {max(waits):.1f} s")
    print(f"ratio     {ratio:.1%} of the command's throughput ({WANTED:.0%} is wanted)")
    print("answers  ", ", ".join(f"{outcomes[k]} {k}" for k in ("right", "wrong", "lost")), end="")
    print(f", {outcomes['refused']} refused with 503")
    tenth = max(1, len(memory) // 10)
    firsts = 0, (len(memory) - tenth) // 2, len(memory) - tenth
    first, middle, last = (max(memory[at : at + tenth]) for at in firsts)
    print(f"memory    {memory[0]:.0f} MB idle; at most {first:.0f} in the first tenth,", end=" ")
    print(f"{middle:.0f} in the middle one, {last:.0f} in the last")
    print(f"SIGTERM   exit code {int(code)}")
    faults = Counter((name, outcome) for outcome, name, _ in requests if ":" in outcome)
    for (name, outcome), times in faults.most_common(10):
        print(f"  {name}: {outcome} ({times} times)")
    return int(outcomes["right"] < len(requests) or ratio < WANTED or code != 0)


if __name__ == "__main__":
    sys.exit(main())
