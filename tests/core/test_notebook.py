import pytest
from jupyter_client.manager import start_new_kernel


@pytest.mark.slow
def test_a_notebook_gets_one_bar_in_place_of_the_lines(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    manager, client = start_new_kernel(kernel_name="python3")
    messages = []
    try:
        code = "import taskkit; run = taskkit.train('toy.yml')"
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=200)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]

    def of(kind):
        return [message["content"] for message in messages if message["msg_type"] == kind]

    [shown], last = of("display_data"), of("update_display_data")[-1]
    assert last["transient"] == shown["transient"]
    assert '<progress value="0" max="20">' in shown["data"]["text/html"]
    assert '<progress value="20" max="20"></progress> 20/20 loss' in last["data"]["text/html"]
    printed = "".join(stream["text"] for stream in of("stream"))
    assert "Evaluation at step 20" in printed and "global_step" not in printed
    assert "global_step: 20" in (tmp_path / "output/toy/train.log").read_text()
