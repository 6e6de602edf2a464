import json

import numpy as np
import pytest

import taskkit
from taskkit.cli import main


def test_a_postprocessor_may_run_the_network_its_own_way(train, monkeypatch):
    import toy

    run, sample = train(), {"x": np.ones(4, "float32")}
    [plain] = taskkit.load(run).predict(sample)

    def shifted(self, network, batch):
        return {"value": network(batch)["value"] + 100}

    monkeypatch.setattr(toy.Value, "infer", shifted, raising=False)
    assert taskkit.load(run).predict(sample)[0]["value"] == pytest.approx(plain["value"] + 100)
    assert taskkit.evaluate(run)["mae"] > 90 > run.best
    assert train().best > 90


def test_a_task_chooses_its_json(train, monkeypatch, capsys):
    import toy

    run = train()
    sample = {"x": np.ones(4, "float32"), "meta": {"source": "ones"}}
    monkeypatch.setattr(toy.Toy, "read_inputs", lambda self, item: [sample])
    monkeypatch.setattr(toy.Toy, "to_json", lambda self, prediction: {"keys": list(prediction)})
    assert main(["predict", str(run.folder), "ones", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [{"input": "ones", "keys": ["value"]}]
