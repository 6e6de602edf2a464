"""Upsampling, max pooling, and the pixel shuffle of a transposed convolution."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from functools import lru_cache
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.layout import deinterleave, interleave
from taskkit_plugins.vision.fast.native import Kernel, ceil_div, empty
from taskkit_plugins.vision.fast.planes import in_runs
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import above, clear, load, put, splat, store, take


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
    task, ys: Floats, x: Floats, y: Floats, winners: Floats, planes, band, x_height, x_width,
    height, width, tall, broad, down, across, top, left,
):  # fmt: skip
    """A task has a band of rows, and a plane in each lane."""
    bands, pitch = -(-height // band), width * LANES
    plane, begin = task // bands * LANES, task % bands * band
    stop, places, xs = min(height, begin + band), ys + band * pitch, ys + 2 * band * pitch
    low, high = max(0, begin * down - top), min(x_height, (stop - 1) * down - top + tall)
    source, some = x + (plane * x_height + low) * x_width, planes - plane
    interleave(source, x_height * x_width, some, 1, (high - low) * x_width, xs, 0, LANES, 2 * LANES)
    xs = xs + -low * x_width * LANES
    for i in range(begin, stop):
        first, last = max(0, i * down - top), min(x_height, i * down - top + tall)
        for j in range(width):
            start, end = max(0, j * across - left), min(x_width, j * across - left + broad)
            best, winner = (
                load(xs + (first * x_width + start) * LANES),
                splat(first * x_width + start),
            )
            for row in range(first, last):
                for at in range(row * x_width + start, row * x_width + end):
                    v = load(xs + at * LANES)
                    best, winner = above(v, best, v, best), above(v, best, at, winner)
            at = (i - begin) * pitch + j * LANES
            store(ys + at, best), store(places + at, winner)
    at, count = (plane * height + begin) * width, (stop - begin) * width
    deinterleave(y + at, height * width, some, 1, count, ys, 0, 2 * LANES)
    deinterleave(winners + at, height * width, some, 1, count, places, 0, 2 * LANES)


@Kernel
def _pool_back(task, _: Floats, planes, run, dx: Floats, dy: Floats, winners: Floats, x_size, size):
    first, end = task * run, min(planes, (task + 1) * run)
    clear(dx + first * x_size, (end - first) * x_size)
    for plane in range(first, end):
        target = dx + plane * x_size
        for at in range(plane * size, (plane + 1) * size):
            target[int(winners[at])] += dy[at]


class MaxPool(PyLayer):
    MAX_PIXELS = 1 << 24  # positions are kept as float32

    @staticmethod
    def forward(ctx: Any, x: Tensor, shape: tuple[int, ...], window: tuple[int, ...]) -> Tensor:
        y, ctx.winners, ctx.shape = empty(shape), empty(shape), x.shape
        (images, channels, height, width), (tall, _, down, *_) = shape, window
        band = min(height, ceil_div(1024, x.shape[3] * down))
        tasks = ceil_div(images * channels, LANES) * ceil_div(height, band)
        scratch = (2 * band * width + (band * down + tall) * x.shape[3]) * LANES
        sizes = images * channels, band, *x.shape[2:], height, width, *window
        _pool(tasks, x, y, ctx.winners, *sizes, scratch=scratch)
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
