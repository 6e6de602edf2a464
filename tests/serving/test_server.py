"""The server itself, with a service that repeats lines and can be made to wait."""

import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from taskkit.cli import main
from taskkit.serving.server import warn_if_exposed
from tests.models import MARKUP

pytestmark = pytest.mark.slow
SMALL = "--max-megabytes", 1, "--max-pages", 3, "--queue", 3, "--workers", 1
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nline'


@pytest.fixture(scope="module")
def echo(serve):
    return serve("echo", "--prefix", ">", *SMALL)


@pytest.fixture
def server(echo):
    """Idle before each test, and still answering after it."""
    (echo.folder / "go").unlink(missing_ok=True)
    yield echo
    (echo.folder / "go").touch()
    echo.until(lambda: echo.metric("requests_held") == 0)
    assert echo.post(b"a").json() == [{"input": "upload", "text": ">a"}]


@pytest.fixture(scope="module")
def guarded(serve):
    return serve("echo", "--timeout", 1, TASKKIT_TOKEN="sesame")


def hold(server, *requests):
    """Begin each request once the one before it is in the queue."""
    clients = []
    for request in requests:
        clients.append(server.begin(*request))
        server.until(lambda: server.metric("requests_held") == len(clients))
    return clients


def test_a_form_gives_an_entry_for_each_item(server):
    files = [("file", ("甲.txt", b"a\nbad")), ("other", ("../b", b"c"))]
    assert server.post(query="times=2", files=files).json() == [
        {"input": "甲.txt", "text": ">aa"},
        {"input": "甲.txt", "error": "a bad line"},
        {"input": "../b", "text": ">cc"},
    ]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({}, "400 upload: the file is empty"),
        ({"data": PART, "headers": FORM}, "400 The multipart form is cut off"),
        ({"data": PART + b"\r\n" + PART, "headers": FORM}, "400 The multipart form is cut off"),
        ({"data": b"no form at all", "headers": FORM}, "400 The multipart form is"),
        ({"data": PART, "headers": {"Content-Type": "multipart/form-data"}}, "400 The multipart"),
        ({"files": {"file": (None, "a.png")}}, "400 The form's field 'file' is no file"),
        ({"json": {"path": "a.png"}}, "415 A JSON body is not read"),
        ({"data": b"a", "headers": {"Content-Encoding": "gzip"}}, "415 A compressed body"),
        ({"data": b"a" * 30_000_000}, "413 The body is over the limit of 1 MB"),
        ({"data": iter([b"a" * 600_000] * 2)}, "413 The body is over the limit of 1 MB"),
        ({"data": b"a\nb\nc\nd"}, "413 The request is over the limit of 3 pages"),
        ({"files": [("file", b"a\nb")] * 2}, "413 The request is over the limit of 3 pages"),
        ({"files": [("file", b"a")] * 4}, "413 The form is over the limit of 3 files"),
        ({"data": b"bad"}, "422 upload: a bad line"),
        ({"data": b"a", "query": "times=0"}, "422 times: Input should be greater than"),
        ({"data": b"a", "query": "time=2"}, "422 time: unknown query parameter; did you mean"),
    ],
)
def test_a_bad_request_is_told_why(server, request_, expected):
    assert server.refusal(**request_).startswith(expected)


def test_a_bug_is_logged_and_not_shown(server):
    assert server.refusal(b"bug").startswith("500 The server failed on this request")
    assert server.post(b"bug").headers["Connection"] == "close"
    server.until(lambda: "a bug in a service" in server.log.read_text())


def test_size_and_a_full_queue_are_refused_before_the_body(server):
    assert server.answer(server.begin(b"", 10**12))[0] == 413
    clients = hold(server, [b"wait"], [b"b"], [b"c"])
    assert server.answer(server.begin(b"", 10))[0] == 503
    assert server.post(b"d").headers["Retry-After"] == "1"
    assert server.get("/health").json()["limits"]["queue"] == 3
    (server.folder / "go").touch()
    assert [server.answer(client)[1][0]["text"] for client in clients] == [">wait", ">b", ">c"]


def test_too_many_pages_are_refused_while_the_worker_is_busy(server):
    with hold(server, [b"wait"])[0]:
        assert server.post(b"a\nb\nc\nd").status_code == 413


def test_a_slow_or_cut_off_upload_holds_no_worker(server):
    slow, cut = hold(server, [b"a", 2], [b"a", 2])
    assert server.post(b"b").ok
    cut.close()
    slow.sendall(b"b")
    assert server.answer(slow) == (200, [{"input": "upload", "text": ">ab"}])


def test_no_work_is_done_for_a_client_that_has_left(server):
    names = 'items_total{outcome="ok"}', 'requests_total{status="499"}'
    done, left = map(server.metric, names)
    running, waiting = hold(server, [b"wait\na\nb"], [b"c"])
    server.until(lambda: server.metric("requests_working") == 1)
    running.close()
    waiting.close()
    server.until(lambda: server.metric("requests_held") == 1)
    (server.folder / "go").touch()
    server.until(lambda: server.metric(names[1]) == left + 2)
    assert server.metric(names[0]) == done + 1


def test_an_unread_answer_keeps_its_place_but_no_worker(server):
    unread = server.post(b"a", "times=30000000", stream=True)
    assert server.post(b"b").ok
    assert server.metric("requests_held") == 1
    assert len(unread.content) > 30_000_000


def test_a_refused_upload_leaves_nothing_in_memory(guarded):
    def refuse_some():
        headers, filler = {"Authorization": "Bearer sesame"}, b"a" * 8_000_000
        for request in (
            {"data": PART + filler, "headers": headers | FORM},
            {"files": {"a": filler, "b": b""}, "headers": headers},
            {"data": iter([filler] * 3), "headers": headers},
            {"data": filler + b"\n" * 101, "headers": headers},
        ):
            assert not guarded.post(**request).ok
        return psutil.Process(guarded.process.pid).memory_info().rss

    sizes = [refuse_some() for _ in range(8)]
    assert sizes[-1] - sizes[2] < 32_000_000


def test_openapi_describes_the_settings_and_refusals(server):
    route = server.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert [parameter["name"] for parameter in route["parameters"]] == ["preview", "times"]
    assert {"200", "413", "503"} < set(route["responses"])
    assert "multipart/form-data" in route["requestBody"]["content"]


def test_the_token_guards_answers_and_metrics(guarded):
    for wrong in ("", "Bearer sesam", "Bearer sésame", "Basic sesame"):
        assert guarded.refusal(b"a", headers={"Authorization": wrong}).startswith("401 The token")
    assert guarded.answer(guarded.begin(b"", 10))[0] == 401
    assert guarded.get("/metrics").status_code == 401 and guarded.get("/health").ok
    right = {"Authorization": "Bearer sesame"}
    assert guarded.post(b"a", headers=right).ok and guarded.get("/metrics", headers=right).ok


def test_the_default_queue_holds_32_clients_and_sigterm_finishes_them(serve):
    server = serve("echo")
    clients = hold(server, *([b"wait\n%d" % number] for number in range(32)), [b"a", 2])
    server.process.send_signal(signal.SIGTERM)

    def is_closed():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", server.port))

    server.until(is_closed)
    clients[-1].sendall(b"b")
    (server.folder / "go").touch()
    with ThreadPoolExecutor(4) as pool:
        texts = [entries[-1]["text"] for _, entries in pool.map(server.answer, clients)]
    assert texts == [*map(str, range(32)), "ab"]
    assert server.process.wait(120) == 0


def test_an_upload_that_stalls_times_out(guarded):
    client = socket.create_connection(("127.0.0.1", guarded.port), 120)
    head = "POST /predict HTTP/1.1\nHost: a\nAuthorization: Bearer sesame\nContent-Length: 9\n\n"
    client.sendall(head.replace("\n", "\r\n").encode())
    status, refusal = guarded.answer(client)
    assert status == 408 and "within 1 s (--timeout)" in refusal["detail"]


def test_the_command_explains_why_it_cannot_start(server, capsys, monkeypatch):
    def error(*arguments):
        assert main(["serve", *map(str, arguments)]) == 2
        return capsys.readouterr().err

    assert error("model", "--port", server.port) == (
        f"error: Port {server.port} of 127.0.0.1 is in use. Stop what listens there, or choose "
        "another with --port.\n"
    )
    assert "name first: taskkit serve ocr" in error("--port", 0, "ocr")
    monkeypatch.setenv("TASKKIT_TOKEN", "")
    assert "TASKKIT_TOKEN) is empty" in error("model", "--port", 0)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "needs uvicorn, which is not installed. Install taskkit with its `serve`" in error("m")


@pytest.mark.parametrize(
    ("host", "token", "warns"),
    [("0.0.0.0", None, True), ("::", None, True), ("0.0.0.0", "a", False), ("::1", None, False)],
)
def test_an_open_address_without_a_token_is_warned_of(caplog, host, token, warns):
    warn_if_exposed(host, token)
    assert ("there is no token" in caplog.text) == warns


def test_the_page_shows_a_dropped_file_and_markup_stays_text(guarded):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    markup, faults, asked = f"<script>alert(1)</script>{MARKUP}", [], []
    drop = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "<img src=x>.txt"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"]).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append("an alert"), dialog.dismiss()))
        page.on("request", lambda sent: asked.append(sent.url))
        page.goto(guarded.url)
        page.locator("#token").wait_for()
        page.evaluate(drop, f"{markup}\nbad")
        page.get_by_text("The token is missing or wrong").wait_for()
        page.fill("#token", "sesame")
        page.press("#token", "Tab")
        page.get_by_text("Answered in").wait_for()
        assert page.locator(".text").all_inner_texts() == [markup, "a bad line"]
        assert page.locator("h2").all_inner_texts() == ["<img src=x>.txt"] * 2
        assert page.locator("main script, main h2 *, main pre *").count() == 0
        assert page.locator("img").evaluate("i => i.decode().then(() => i.naturalWidth)") == 40
        page.fill("[name=times]", "2")
        page.set_input_files("#files", {"name": "a", "mimeType": "text/plain", "buffer": b"xy"})
        page.get_by_text("xyxy", exact=True).wait_for()
        assert page.locator(".notes").inner_text() == "2 x a <b>note</b>"
    assert faults == [] and all(url.startswith((guarded.url, "data:")) for url in asked)
