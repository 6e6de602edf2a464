"""3x3 convolution in a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).

Each 6x6 tile of the input and each filter is transformed. There the convolution is 36 independent
matrix products, [tiles, in] x [in, out], whose results transform back into 4x4 tiles of the output.
The image is taken in slabs, each of some rows of tiles, so that the transforms stay in cache.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from collections.abc import Iterator

import numpy as np
from paddle import Tensor

from taskkit_plugins.vision.fast.native import Floats, Kernel, ceil_div, empty, gemm
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.fast.simd import LANES, clear, deinterleave, interleave, sandwich

_BT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_AT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_from_input, _from_filter, _to_output = sandwich(_BT), sandwich(_G), sandwich(_AT)
_from_output, _to_filter = sandwich(_AT.T), sandwich(_G.T)

_GROUP = 32  # channels to a task
_SLAB = 1 << 21  # floats of transformed tiles at a time
_SKEW = 16  # floats between the 36 matrices, or they would all fall in the same cache sets


def suits(g: Geometry) -> bool:
    if not (g.weight[2:] == (3, 3) and g.stride == g.padding == g.dilation == (1, 1)):
        return False
    channels = g.groups == 1 and all(c % LANES == 0 and c >= 16 for c in g.weight[:2])
    # With few tiles, transforming the filters costs more than it saves.
    return channels and g.x[0] * g.x[2] * g.x[3] >= 256


@Kernel
def _transform_filters(task, scratch: Floats, w: Floats, u: Floats, ins, outs, pitch, rotated):
    """U[36, in, out] for eight inputs."""
    for out in range(0, outs, LANES):
        interleave(
            w + (out * ins + task * LANES) * 9, ins * 9, LANES, LANES * 9, scratch + out * 72
        )
    step = -LANES if rotated else LANES
    for i in range(LANES):
        for out in range(0, outs, LANES):
            source = scratch + (out * 72 + (i * 9 + 8 * rotated) * LANES)
            target = u + ((task * LANES + i) * outs + out)
            _from_filter(source, 3 * step, step, target, 6 * pitch, pitch)


@Kernel
def _restore_filters(task, scratch: Floats, w: Floats, u: Floats, ins, outs, pitch):
    for i in range(LANES):
        for out in range(0, outs, LANES):
            source = u + ((task * LANES + i) * outs + out)
            _to_filter(source, 6 * pitch, pitch, scratch + (out * 72 + i * 72), 3 * LANES, LANES)
    for out in range(0, outs, LANES):
        deinterleave(
            w + (out * ins + task * LANES) * 9, ins * 9, LANES, LANES * 9, scratch + out * 72
        )


@Kernel
def _transform_tiles(
    task, scratch: Floats, x: Floats, v: Floats, channels, height, width, start, pitch, halo
):
    """V[36, tile, channel] for a row of tiles: 6x6 of an input, or 4x4 of an output's gradient."""
    groups, rows, tiles = -(-channels // _GROUP), (height + 3) // 4, (width + 3) // 4
    row, first = task // groups, task % groups * _GROUP
    image, top = (start + row) // rows, (start + row) % rows * 4 - halo
    count, line = min(_GROUP, channels - first), (4 * tiles + 2) * LANES
    for c in range(0, count, LANES):
        planes = x + (image * channels + first + c) * height * width
        for i in range(4 + 2 * halo):
            vectors = scratch + (c // LANES * 6 + i) * line
            if 0 <= top + i < height:
                clear(vectors, LANES)
                clear(vectors + width * LANES, line - width * LANES)
                interleave(
                    planes + (top + i) * width, height * width, LANES, width, vectors + halo * LANES
                )
            else:
                clear(vectors, line)
    for tile in range(tiles):
        for c in range(0, count, LANES):
            source = scratch + (c // LANES * 6 * line + tile * 4 * LANES)
            target = v + ((row * tiles + tile) * channels + first + c)
            if halo:
                _from_input(source, line, LANES, target, 6 * pitch, pitch)
            else:
                _from_output(source, line, LANES, target, 6 * pitch, pitch)


@Kernel
def _restore_tiles(
    task, scratch: Floats, y: Floats, m: Floats, channels, height, width, start, pitch
):
    groups, rows, tiles = -(-channels // _GROUP), (height + 3) // 4, (width + 3) // 4
    row, first = task // groups, task % groups * _GROUP
    image, top = (start + row) // rows, (start + row) % rows * 4
    count, line = min(_GROUP, channels - first), 4 * tiles * LANES
    for tile in range(tiles):
        for c in range(0, count, LANES):
            source = m + ((row * tiles + tile) * channels + first + c)
            target = scratch + (c // LANES * 4 * line + tile * 4 * LANES)
            _to_output(source, 6 * pitch, pitch, target, line, LANES)
    for c in range(0, count, LANES):
        planes = y + (image * channels + first + c) * height * width
        for i in range(min(4, height - top)):
            vectors = scratch + (c // LANES * 4 + i) * line
            deinterleave(planes + (top + i) * width, height * width, LANES, width, vectors)


@Kernel
def _multiply(
    task, _: Floats, a: Floats, a_pitch, a_flipped, b: Floats, b_pitch, b_flipped, c: Floats,
    c_pitch, m, n, k, add,
):  # fmt: skip
    a_stride, b_stride = m if a_flipped else k, k if b_flipped else n
    left, right, result = a + task * a_pitch, b + task * b_pitch, c + task * c_pitch
    gemm(m, n, k, left, a_stride, a_flipped, right, b_stride, b_flipped, result, n, add)


def _matrices(rows: int, columns: int) -> tuple[Tensor, int]:
    """Room for 36 matrices, and the distance from each to the next."""
    pitch = ceil_div(rows * columns, 32) * 32 + _SKEW
    return empty([36, pitch]), pitch


def _slabs(g: Geometry) -> Iterator[tuple[int, int, int]]:
    """The first row of tiles, the number of rows and of tiles in each slab; the largest first."""
    rows, across = g.x[0] * ceil_div(g.x[2], 4), ceil_div(g.x[3], 4)
    tiles = max(192, _SLAB // (36 * (g.x[1] + g.y[1])))
    step = ceil_div(rows, max(1, round(rows * across / tiles)))
    for start in range(0, rows, step):
        count = min(step, rows - start)
        yield start, count, count * across


def _over_tiles(function: Kernel, maps: Tensor, tiles: Tensor, rows: int, *more: int) -> None:
    _, channels, height, width = maps.shape
    tasks, scratch = rows * ceil_div(channels, _GROUP), 6 * (width + 5) * _GROUP
    function(tasks, maps, tiles, channels, height, width, *more, scratch=scratch)


def _convolve(g: Geometry, x: Tensor, weight: Tensor, backwards: bool) -> Tensor:
    outs, ins = g.weight[:2]
    u, u_pitch = _matrices(ins, outs)
    _transform_filters(ins // LANES, weight, u, ins, outs, u_pitch, backwards, scratch=72 * outs)
    y = empty(g.x if backwards else g.y)
    k, n = x.shape[1], y.shape[1]
    slabs = list(_slabs(g))
    (v, v_pitch), (m, m_pitch) = _matrices(slabs[0][2], k), _matrices(slabs[0][2], n)
    for start, rows, tiles in slabs:
        _over_tiles(_transform_tiles, x, v, rows, start, v_pitch, 1)
        _multiply(36, v, v_pitch, False, u, u_pitch, backwards, m, m_pitch, tiles, n, k, False)
        _over_tiles(_restore_tiles, y, m, rows, start, m_pitch)
    return y


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _convolve(g, x, weight, backwards=False)


def input_gradient(g: Geometry, weight: Tensor, dy: Tensor) -> Tensor:
    return _convolve(g, dy, weight, backwards=True)


def weight_gradient(g: Geometry, x: Tensor, dy: Tensor) -> Tensor:
    outs, ins = g.weight[:2]
    u, u_pitch = _matrices(ins, outs)
    slabs = list(_slabs(g))
    (v, v_pitch), (m, m_pitch) = _matrices(slabs[0][2], ins), _matrices(slabs[0][2], outs)
    for start, rows, tiles in slabs:
        _over_tiles(_transform_tiles, x, v, rows, start, v_pitch, 1)
        _over_tiles(_transform_tiles, dy, m, rows, start, m_pitch, 0)
        _multiply(36, v, v_pitch, True, m, m_pitch, False, u, u_pitch, ins, outs, tiles, start > 0)
    dw = empty(g.weight)
    _restore_filters(ins // LANES, dw, u, ins, outs, u_pitch, scratch=72 * outs)
    return dw
