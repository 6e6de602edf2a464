"""`Global.max_time`: choose the steps and evaluations that fill a time budget.

They are chosen once and written into the config, so the run is the same as one that states them.
"""

import time
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path

from taskkit import distributed
from taskkit.config.duration import clock, seconds_in
from taskkit.config.job import Job
from taskkit.config.layers import Changes, override, section
from taskkit.data.batches import TrainBatches
from taskkit.errors import UserError, counted
from taskkit.logs import log, silenced
from taskkit.model.checkpoint import open_checkpoint
from taskkit.progress import working
from taskkit.training.learner import Learner
from taskkit.training.trial import Trial, try_training

KEY = "Global.max_time"
_TRIAL_SHARE, _LONGEST_TRIAL = 0.05, 60
_EVALUATION_SHARE, _MOST_EVALUATIONS = 0.1, 20
_RESTART_SECONDS = 1.5  # to build the network again, and start the workers


def budget_of(job: Job) -> float | None:
    given = job.settings.max_time
    return None if given is None else seconds_in(given, f"--time or {KEY}")


def length_within(job: Job, learner: Learner, trial: Trial, left: float) -> tuple[int, int]:
    """Count the steps and evaluations that fit into the seconds `left` of the budget."""
    affordable = _EVALUATION_SHARE * left / trial.evaluation if trial.evaluation else 1
    evaluations = max(1, min(learner.calendar.evaluations, int(affordable), _MOST_EVALUATIONS))

    def needed(steps: int) -> float:
        return trial.seconds(steps, evaluations + learner.starts_trained)

    steps = bisect_right(range(1, 1 << 31), left, key=needed)
    steps, evaluations = distributed.from_first((steps, evaluations))
    if not steps:
        raise UserError(
            f"--time {job.settings.max_time} is too short: starting, one step and an evaluation "
            f"take about {clock((budget_of(job) or 0) - left + needed(1))} here. Allow more time."
        )
    return steps, evaluations


def settle(job: Job, learner: Learner, batches: TrainBatches, started: float) -> Job:
    """Time a learner, which spoils it, and give the job a length that ends with the budget."""
    budget, calendar = budget_of(job) or 0, learner.calendar
    with working("Timing a few steps"), silenced():
        seconds = min(_TRIAL_SHARE * budget, _LONGEST_TRIAL)
        trial = try_training(job, learner, batches, seconds, most_steps=2000)
    left = budget - (time.monotonic() - started) - _RESTART_SECONDS
    steps, evaluations = length_within(job, learner, trial, left)
    log.info(
        "A step takes %.3g s, so %s holds %s. The config alone has %d",
        *(trial.step, job.settings.max_time, counted(steps, "step"), calendar.steps),
    )
    length = {"Global.max_steps": steps, "Global.eval_batch_step": -(-steps // evaluations)}
    return replace(job, config=override(job.config, length))


def carry_over(job: Job, resumed: Path) -> Changes:
    """Give the length that a resumed run settled on, in proportion if its budget has changed."""
    saved, budget = open_checkpoint(resumed, ()), budget_of(job)
    then = section(saved.card.config, "Global") if saved else {}
    if not then.get("max_time"):
        if budget and saved:
            raise UserError(
                f"--time sets the length of a new run, and {resumed} started without it. Leave "
                "it out, and change the length with -o Global.max_steps=N."
            )
        return {}
    if not budget and "max_time" in section(job.config, "Global"):  # it is set to null
        return {}
    steps = max(
        1, round(then["max_steps"] * (budget / seconds_in(then["max_time"], KEY) if budget else 1))
    )
    given = job.settings.max_time or then["max_time"]
    log.info("The run has %s, for a time of %s (%s)", counted(steps, "step"), given, KEY)
    return {
        KEY: given,
        "Global.max_steps": steps,
        "Global.eval_batch_step": then["eval_batch_step"],
    }
