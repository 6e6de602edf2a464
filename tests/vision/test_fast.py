"""Each tuned layer against Paddle's operator, over random shapes and settings."""

from contextlib import nullcontext

import numpy as np
import paddle
import pytest
from hypothesis import Phase, assume, example, given, settings
from hypothesis import strategies as st

from taskkit import runtime
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.fast import native, winograd
from taskkit_plugins.vision.fast.onednn import Geometry

pytestmark = pytest.mark.skipif(
    not (native.available() and runtime.tuned_layers()), reason="no tuned layers here"
)
quick = settings(
    derandomize=True, deadline=None, max_examples=40, phases=[Phase.explicit, Phase.generate]
)
batches = st.integers(1, 3)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def randomised(layer):
    for seed, (name, parameter) in enumerate(layer.named_parameters(), start=10):
        values = noise(parameter.shape, seed)
        parameter.set_value(np.abs(values) + 0.5 if "variance" in name else values * 0.5)
    return layer


def run(function, arrays, plain=False, constant=()):
    """The output, every gradient and the new state. The layer is left as it was."""
    parameters = function.parameters() if isinstance(function, paddle.nn.Layer) else []
    before = [p.numpy() for p in parameters]
    inputs = [paddle.to_tensor(a, stop_gradient=i in constant) for i, a in enumerate(arrays)]
    with runtime.plain_layers() if plain else nullcontext():
        y = function(*inputs)
        y.backward(paddle.to_tensor(noise(y.shape, 1)).astype(y.dtype))
    results = [y, *(t.grad for t in inputs + parameters), *parameters]
    results = [None if r is None else r.numpy() for r in results]
    for parameter, values in zip(parameters, before, strict=True):
        parameter.clear_gradient(False)
        parameter.set_value(values)
    return results, y.grad_fn.name()


def check(function, *arrays, constant=(), tuned=True, tolerance=1e-4):
    ours, our_path = run(function, arrays, constant=constant)
    theirs, their_path = run(function, arrays, plain=True, constant=constant)
    assert (our_path != their_path) == tuned
    for a, b in zip(ours, theirs, strict=True):
        assert (a is None) == (b is None)
        if b is not None:
            assert a.shape == b.shape
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * max(1, np.abs(b).max()))


def fits(size, kernel, padding, dilation=(1, 1)):
    axes = zip(size, kernel, padding, dilation, strict=True)
    return all(n + 2 * p > d * (k - 1) for n, k, p, d in axes)


@settings(quick, max_examples=100)
@given(batches, pairs(1, 18), st.integers(1, 3), pairs(1, 20), pairs(1, 5), pairs(1, 3),
       pairs(0, 4), pairs(1, 3), st.booleans())  # fmt: skip
@example(2, (3, 16), 1, (32, 30), (7, 7), (2, 2), (3, 3), (1, 1), False)
@example(2, (16, 16), 1, (10, 10), (3, 3), (1, 1), (12, 12), (12, 12), False)
@example(2, (16, 32), 1, (9, 10), (1, 1), (2, 2), (0, 0), (1, 1), False)
def test_convolution(batch, channels, groups, size, kernel, stride, padding, dilation, bias):
    assume(fits(size, kernel, padding, dilation))
    ins, outs = (c * groups for c in channels)
    layer = fast.Conv2D(ins, outs, kernel, stride, padding, dilation, groups, bias_attr=bias)
    check(randomised(layer), noise([batch, ins, *size]))


@quick
@given(batches, pairs(1, 40), st.just((1, 1)) | pairs(1, 50), st.booleans())
def test_pointwise_convolution(batch, channels, size, bias):
    layer = fast.Conv2D(*channels, 1, bias_attr=bias)
    check(randomised(layer), noise([batch, channels[0], *size]))


@settings(quick, max_examples=100)
@given(st.integers(1, 20), st.integers(2, 28), pairs(1, 22), st.integers(1, 5), pairs(1, 3),
       st.integers(0, 4), st.integers(1, 2))  # fmt: skip
def test_depthwise_convolution(batch, channels, size, kernel, stride, padding, dilation):
    assume(fits(size, [kernel] * 2, [padding] * 2, [dilation] * 2))
    layer = fast.Conv2D(channels, channels, kernel, stride, padding, dilation, groups=channels)
    check(randomised(layer), noise([batch, channels, *size]))


@settings(quick, max_examples=25)
@given(pairs(2, 9), pairs(1, 40))
@example((8, 9), (130, 90))  # several slabs
def test_winograd_convolution(blocks, size):
    ins, outs = (8 * b for b in blocks)
    shape = (512 // (size[0] * size[1]) + 1, ins, *size)
    assert winograd.suits(Geometry(shape, (outs, ins, 3, 3), (), (1, 1), (1, 1), (1, 1), 1))
    check(randomised(fast.Conv2D(ins, outs, 3, padding=1)), noise(shape))


@quick
@given(
    batches, pairs(1, 12), st.integers(1, 2), pairs(3, 12), pairs(1, 4), pairs(1, 3), pairs(0, 1)
)
def test_transposed_convolution(batch, channels, groups, size, kernel, stride, padding):
    ins, outs = (c * groups for c in channels)
    layer = fast.Conv2DTranspose(ins, outs, kernel, stride, padding, groups=groups)
    check(randomised(layer), noise([batch, ins, *size]))


@quick
@given(batches, pairs(1, 20), pairs(1, 40))
def test_doubling_transposed_convolution(batch, channels, size):
    check(randomised(fast.Conv2DTranspose(*channels, 2, 2)), noise([batch, channels[0], *size]))


@pytest.mark.parametrize("act", [None, "relu", "hardswish", "leaky_relu", "swish"])
@settings(quick, max_examples=20)
@given(batches, st.integers(1, 9), pairs(2, 40), st.booleans(), st.sampled_from([None, True]))
def test_batch_norm(act, batch, channels, size, training, stored):
    layer = randomised(fast.BatchNorm2D(channels, act, use_global_stats=stored))
    layer.train() if training else layer.eval()
    check(layer, 3 * noise([batch, channels, *size]) + 1)


def test_batch_norm_is_accurate_far_from_zero():
    x = noise([4, 3, 50, 50]) + 1000
    exact = x.astype("float64") - x.mean((0, 2, 3), "float64", keepdims=True)
    exact /= exact.std((0, 2, 3), keepdims=True)
    np.testing.assert_allclose(fast.BatchNorm2D(3)(paddle.to_tensor(x)).numpy(), exact, atol=2e-4)


@pytest.mark.parametrize("act", [None, "relu", "hardswish", "leaky_relu", "swish"])
def test_batch_norm_does_not_hide_nan(act):
    x = noise([2, 1, 4, 4])
    x[1, 0, 2, 2] = np.nan
    assert np.isnan(fast.BatchNorm2D(1, act)(paddle.to_tensor(x)).numpy()).all()


@quick
@given(batches, st.integers(1, 18), pairs(1, 20), pairs(2, 4), pairs(1, 3), pairs(0, 1))
def test_max_pool(batch, channels, size, kernel, stride, padding):
    assume(fits(size, kernel, padding))
    ties = noise([batch, channels, *size]).round()
    check(fast.MaxPool2D(kernel, stride, padding), ties)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@quick
@given(batches, st.integers(1, 12), pairs(1, 20), pairs(2, 50))
def test_upsample(mode, batch, channels, old, new):
    check(lambda x: fast.upsample(x, new, mode), noise([batch, channels, *old]))


@quick
@given(batches, st.integers(1, 20), pairs(1, 40), st.sampled_from([(), (0,), (1,)]))
def test_squeeze_and_excite(batch, channels, size, constant):
    x = noise([batch, channels, *size])
    check(fast.global_pool, x)
    check(fast.scale_channels, x, noise([batch, channels, 1, 1], 2), constant=constant)


class Sequences(paddle.nn.Layer):
    """An LSTM whose outputs, and perhaps its final states, all reach the result."""

    def __init__(self, states, *arguments):
        super().__init__()
        self.states, self.lstm = states, fast.LSTM(*arguments)

    def forward(self, x):
        y, last = self.lstm(x)
        return paddle.concat([t.flatten() for t in (y, *last)]) if self.states else y


@quick
@given(st.integers(1, 5), st.integers(1, 9), st.integers(1, 12), st.sampled_from([8, 24]),
       st.integers(1, 2), st.sampled_from(["forward", "bidirect"]), st.booleans())  # fmt: skip
def test_lstm(batch, steps, features, size, layers, direction, states):
    layer = randomised(Sequences(states, features, size, layers, direction))
    check(layer, noise([batch, steps, features]), tuned=not states)


LAYERS = {
    "strided": lambda: fast.Conv2D(16, 8, 3, 2),
    "pointwise": lambda: fast.Conv2D(16, 8, 1),
    "depthwise": lambda: fast.Conv2D(16, 16, 3, groups=16),
    "winograd": lambda: fast.Conv2D(16, 16, 3, padding=1),
    "transposed": lambda: fast.Conv2DTranspose(16, 8, 2, 2),
    "norm": lambda: fast.BatchNorm2D(16, "relu"),
}
each_layer = pytest.mark.parametrize("build", LAYERS.values(), ids=LAYERS)


@each_layer
def test_constant_inputs_and_frozen_weights_get_no_gradient(build):
    layer, x = randomised(build()), noise([2, 16, 16, 16])
    check(layer, x, constant=(0,))
    layer.weight.stop_gradient = layer.bias.stop_gradient = True
    check(layer, x)


@each_layer
def test_large_maps(build):
    check(randomised(build()), noise([1, 16, 260, 260]))


@each_layer
def test_views_are_read_correctly(build):
    layer, x = randomised(build()), noise([3, 16, 16, 16])
    check(lambda t: layer(t[1:]), x)
    check(lambda t: layer(t.transpose([0, 3, 1, 2])).transpose([0, 2, 3, 1]), x, tuned=False)


@each_layer
def test_results_repeat_bit_for_bit_on_several_threads(build):
    layer, x, before = randomised(build()), noise([6, 16, 40, 40]), runtime.threads()
    runtime.set_threads(3)
    try:
        check(layer, x)
        first, *others = (run(layer, [x])[0] for _ in range(4))
    finally:
        runtime.set_threads(before)
    for other in others:
        np.testing.assert_equal(other, first)


@each_layer
def test_the_wrong_channel_count_is_an_error(build):
    with pytest.raises(ValueError):
        build()(paddle.ones([2, 5, 16, 16]))


@pytest.mark.parametrize(
    "build",
    [
        lambda: fast.Conv2D(4, 4, 3, 2, "SAME"),
        lambda: fast.Conv2D(4, 4, 3, padding=[0, 1, 2, 1]),
        lambda: fast.Conv2D(4, 4, 3, padding=1, padding_mode="reflect"),
        lambda: fast.Conv2D(4, 4, 3, data_format="NHWC"),
        lambda: fast.Conv2DTranspose(4, 4, 3, 2, output_padding=1),
        lambda: fast.MaxPool2D(3, 2, ceil_mode=True),
    ],
)
def test_other_arguments_use_paddles_operator(build):
    check(build(), noise([2, 4, 4, 4]), tuned=False)


def test_other_types_use_paddles_operator():
    check(fast.global_pool, noise([2, 4, 4, 4]).astype("float64"), tuned=False)


def test_a_platform_without_the_libraries_uses_paddles_operator(monkeypatch):
    monkeypatch.setattr(native, "available", lambda: False)
    check(fast.ConvBN(4, 4, 3, act="relu"), noise([2, 4, 4, 4]), tuned=False)


class Everything(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = paddle.nn.Sequential(
            fast.ConvBN(3, 8, 3, act="leaky_relu"),
            fast.MaxPool2D(4),
            fast.Conv2DTranspose(8, 8, 2, 2),
        )
        self.lstm = fast.LSTM(8, 8, 1, "bidirect")

    def forward(self, x):
        y = self.layers(x)
        y = fast.upsample(fast.scale_channels(y, fast.global_pool(y)), x.shape[2:], "bilinear")
        return self.lstm(y.mean(2).transpose([0, 2, 1]))[0]


def test_the_layers_export_with_dynamic_shapes(tmp_path):
    model, x = randomised(Everything()), paddle.to_tensor(noise([2, 3, 12, 20]))
    model.eval()
    expected = model(x).numpy()
    with runtime.plain_layers():
        spec = paddle.static.InputSpec([None, 3, None, None])
        paddle.jit.save(paddle.jit.to_static(model, [spec], full_graph=True), f"{tmp_path}/model")
    np.testing.assert_allclose(paddle.jit.load(f"{tmp_path}/model")(x).numpy(), expected, atol=1e-4)
