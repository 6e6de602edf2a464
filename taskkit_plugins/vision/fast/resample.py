"""Upsampling, max pooling, and the pixel shuffle of a transposed convolution."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from functools import lru_cache
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast.native import Floats, Kernel, empty
from taskkit_plugins.vision.fast.planes import in_runs
from taskkit_plugins.vision.fast.simd import LANES, clear, put, take


@lru_cache(maxsize=256)
def _sources(old: int, new: int, mode: str) -> Tensor:
    """For each new position: the two old ones it lies between, and the second's weight."""
    ratio, steps = np.float32(old) / np.float32(new), np.arange(new, dtype=np.float32)
    at = np.floor(ratio * steps) if mode == "nearest" else ratio * (steps + 0.5) - 0.5
    at = at.clip(0, old - 1)
    table = np.stack([np.floor(at), np.ceil(at), at - np.floor(at)], axis=1)
    return paddle.to_tensor(table, place=paddle.CPUPlace())


@Kernel
def _stretch(
    task, wide: Floats, planes, run, x: Floats, y: Floats, rows: Floats, columns: Floats,
    x_height, x_width, height, width,
):  # fmt: skip
    for plane in range(task * run, min(planes, (task + 1) * run)):
        source = x + plane * x_height * x_width
        for j in range(width):
            left, right, share = int(columns[3 * j]), int(columns[3 * j + 1]), columns[3 * j + 2]
            for i in range(x_height):
                a = source[i * x_width + left]
                wide[i * width + j] = a + share * (source[i * x_width + right] - a)
        for i in range(height):
            upper, lower = wide + int(rows[3 * i]) * width, wide + int(rows[3 * i + 1]) * width
            target, share = y + (plane * height + i) * width, rows[3 * i + 2]
            for j in range(0, width, LANES):
                v = take(upper + j, width - j, 0)
                put(target + j, width - j, v + share * (take(lower + j, width - j, 0) - v))


@Kernel
def _stretch_back(
    task, wide: Floats, planes, run, dx: Floats, dy: Floats, rows: Floats, columns: Floats,
    x_height, x_width, height, width,
):  # fmt: skip
    for plane in range(task * run, min(planes, (task + 1) * run)):
        target = dx + plane * x_height * x_width
        clear(wide, x_height * width)
        clear(target, x_height * x_width)
        for i in range(height):
            source = dy + (plane * height + i) * width
            for side in range(2 if rows[3 * i + 2] else 1):
                line = wide + int(rows[3 * i + side]) * width
                share = np.float32(rows[3 * i + 2] if side else 1 - rows[3 * i + 2])
                for j in range(0, width, LANES):
                    v = take(line + j, width - j, 0) + share * take(source + j, width - j, 0)
                    put(line + j, width - j, v)
        for j in range(width):
            for side in range(2 if columns[3 * j + 2] else 1):
                column = target + int(columns[3 * j + side])
                share = np.float32(columns[3 * j + 2] if side else 1 - columns[3 * j + 2])
                for i in range(x_height):
                    column[i * x_width] += share * wide[i * width + j]


class Upsample(PyLayer):
    """One axis at a time; the gather along rows comes first, while there are few of them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: tuple[int, int], mode: str) -> Tensor:
        ctx.shape, old = x.shape, x.shape[2:]
        ctx.plan = _sources(old[0], size[0], mode), _sources(old[1], size[1], mode), *old, *size
        y = empty([*x.shape[:2], *size])
        _stretch(*in_runs(y), x, y, *ctx.plan, scratch=old[0] * size[1])
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        dx, scratch = empty(ctx.shape), ctx.shape[2] * dy.shape[3]
        _stretch_back(*in_runs(dy), dx, dy.contiguous(), *ctx.plan, scratch=scratch)
        return dx


@Kernel
def _pool(
    task, _: Floats, planes, run, x: Floats, y: Floats, winners: Floats, x_height, x_width,
    height, width, tall, broad, down, across, top, left,
):  # fmt: skip
    for plane in range(task * run, min(planes, (task + 1) * run)):
        source = x + plane * x_height * x_width
        for i in range(height):
            first, last = max(0, i * down - top), min(x_height, i * down - top + tall)
            for j in range(width):
                start, end = max(0, j * across - left), min(x_width, j * across - left + broad)
                winner = first * x_width + start
                best = source[winner]
                for row in range(first, last):
                    for at in range(row * x_width + start, row * x_width + end):
                        winner += (at - winner) * (source[at] > best)  # no branch to mispredict
                        best = max(best, source[at])
                at = (plane * height + i) * width + j
                y[at], winners[at] = best, winner


@Kernel
def _pool_back(task, _: Floats, planes, run, dx: Floats, dy: Floats, winners: Floats, x_size, size):
    for plane in range(task * run, min(planes, (task + 1) * run)):
        target = dx + plane * x_size
        clear(target, x_size)
        for at in range(plane * size, (plane + 1) * size):
            target[int(winners[at])] += dy[at]


class MaxPool(PyLayer):
    MAX_PIXELS = 1 << 24  # positions are kept as float32

    @staticmethod
    def forward(ctx: Any, x: Tensor, shape: tuple[int, ...], window: tuple[int, ...]) -> Tensor:
        y, ctx.winners, ctx.shape = empty(shape), empty(shape), x.shape
        _pool(*in_runs(x), x, y, ctx.winners, *x.shape[2:], *shape[2:], *window)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        dx = empty(ctx.shape)
        sizes = dx.shape[2] * dx.shape[3], dy.shape[2] * dy.shape[3]
        _pool_back(*in_runs(dx), dx, dy.contiguous(), ctx.winners, *sizes)
        return dx


@Kernel
def _shuffle(task, _: Floats, planes, run, deep: Floats, wide: Floats, height, width, back):
    size = height * width
    for plane in range(task * run, min(planes, (task + 1) * run)):
        for row in range(2 * height):
            even = deep + ((4 * plane + 2 * (row % 2)) * size + row // 2 * width)
            odd, line = even + size, wide + (4 * plane * size + 2 * row * width)
            if back:
                for j in range(width):
                    even[j], odd[j] = line[2 * j], line[2 * j + 1]
            else:
                for j in range(width):
                    line[2 * j], line[2 * j + 1] = even[j], odd[j]


def depth_to_space(deep: Tensor) -> Tensor:
    """[N, 4 C, H, W] to [N, C, 2 H, 2 W]."""
    images, channels, height, width = deep.shape
    wide = empty([images, channels // 4, 2 * height, 2 * width])
    _shuffle(*in_runs(wide), deep, wide, height, width, False)
    return wide


def space_to_depth(wide: Tensor) -> Tensor:
    images, channels, height, width = wide.shape
    deep = empty([images, 4 * channels, height // 2, width // 2])
    _shuffle(*in_runs(wide), deep, wide, height // 2, width // 2, True)
    return deep
