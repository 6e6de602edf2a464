"""A first run on any system, in real processes. It needs only pytest, and no extra but `cpu`."""

import json
import subprocess
import sys

import pytest


def taskkit(*argv):
    done = subprocess.run([sys.executable, "-m", "taskkit", *argv], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_doctor_then_train_with_a_worker_resume_and_score():
    facts = json.loads(taskkit("doctor", "--json").stdout)["facts"]
    assert "takes the loss from" in facts["A step"] and "layers" in facts["Tasks' setup"]

    train = "train", "-c", "cls_resnet.yml", "--resume", "-o", "Architecture.Backbone.stages=2"
    small = "Train.dataset.size=32", "Eval.dataset.count=24", "Train.loader.num_workers=1"
    taskkit(*train, *small, "Global.max_steps=4")
    assert "at step 4" in taskkit(*train, *small, "Global.max_steps=60").stderr
    assert json.loads(taskkit("eval", "--json").stdout)["acc"] > 0.5
