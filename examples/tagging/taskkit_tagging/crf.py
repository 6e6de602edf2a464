"""A linear-chain CRF in NumPy, whose small operations cost far less per step than Paddle's.

`emissions` is [batch, length, tags]. `transitions[a, b]` scores tag b after tag a, and has one
more row and column, which stand for the sentence's start and end.
"""

import numpy as np


def negative_log_likelihood(
    emissions: np.ndarray, transitions: np.ndarray, tags: np.ndarray, lengths: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Its sum over the batch, and the gradients for `emissions` and `transitions`.

    A gradient is how often the model expects a score to be used, less how often the truth uses it.
    """
    log_total, d_emissions, d_transitions = _expectations(emissions, transitions, lengths)
    truth, edge = 0.0, [len(transitions) - 1]
    for row, length in enumerate(lengths):
        path = tags[row, :length]
        states, moves = (row, np.arange(length), path), (np.r_[edge, path], np.r_[path, edge])
        truth += emissions[states].sum(dtype=float) + transitions[moves].sum(dtype=float)
        d_emissions[states] -= 1
        np.subtract.at(d_transitions, moves, 1)
    return log_total - truth, d_emissions, d_transitions


def _expectations(
    emissions: np.ndarray, transitions: np.ndarray, lengths: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Forward-backward on probabilities, rescaled at each step so that they never underflow."""
    batch, steps, count = emissions.shape
    real = np.arange(steps) < lengths[:, None]
    peaks = emissions.max(2, keepdims=True).astype(float)
    weights, moves = np.exp(emissions - peaks), np.exp(transitions.astype(float))
    inner, start, end = moves[:-1, :-1], moves[-1, :-1], moves[:-1, -1]

    alpha, scales = np.empty_like(weights), np.empty((batch, steps, 1))
    for step in range(steps):
        reached = (alpha[:, step - 1] @ inner if step else start) * weights[:, step]
        scales[:, step] = reached.sum(1, keepdims=True)
        alpha[:, step] = reached / scales[:, step]
    last = np.arange(batch), lengths - 1
    closing = alpha[last] @ end

    beta = np.zeros_like(weights)  # and so it stays on padding
    beta[last] = end / closing[:, None]
    weights /= scales
    for step in range(steps - 1, 0, -1):
        beta[:, step - 1] += (weights[:, step] * beta[:, step]) @ inner.T

    states, used = alpha * beta, np.zeros_like(moves)
    before, after = alpha[:, :-1].reshape(-1, count), (weights * beta)[:, 1:].reshape(-1, count)
    used[:-1, :-1] = inner * (before.T @ after)
    used[-1, :-1], used[:-1, -1] = states[:, 0].sum(0), states[last].sum(0)
    return (np.log(scales) + peaks)[real].sum() + np.log(closing).sum(), states, used


def viterbi(emissions: np.ndarray, transitions: np.ndarray, lengths: np.ndarray) -> list[list[int]]:
    """Each sentence's best tags."""
    best, previous = emissions.astype(float), np.zeros(emissions.shape, int)
    best[:, 0] += transitions[-1, :-1]
    for step in range(1, emissions.shape[1]):
        candidates = best[:, step - 1, :, None] + transitions[:-1, :-1]
        previous[:, step] = candidates.argmax(1)
        best[:, step] += candidates.max(1)
    paths = []
    for row, length in enumerate(lengths):
        path = [int((best[row, length - 1] + transitions[:-1, -1]).argmax())]
        for step in range(length - 1, 0, -1):
            path.append(int(previous[row, step, path[-1]]))
        paths.append(path[::-1])
    return paths
