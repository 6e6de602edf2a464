"""Each tuned layer against Paddle's operator, over random shapes and settings."""

import platform
import weakref
from contextlib import nullcontext

import numpy as np
import paddle
import pytest
from hypothesis import Phase, assume, example, given, settings
from hypothesis import strategies as st

from taskkit import runtime
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.fast import health, processor, remake, winograd
from taskkit_plugins.vision.fast.onednn import Geometry

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="no tuned layers here"
)
quick = settings(
    derandomize=True, deadline=None, max_examples=40, phases=[Phase.explicit, Phase.generate]
)
batches = st.integers(1, 3)
each_activation = pytest.mark.parametrize(
    "act", [None, "relu", "hardswish", "leaky_relu", "swish", "gelu"]
)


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
@given(st.integers(1, 9), st.integers(2, 40), pairs(1, 22), pairs(1, 9), pairs(1, 3),
       pairs(0, 4), st.integers(1, 2))  # fmt: skip
@example(1, 17, (90, 200), (9, 9), (1, 1), (4, 4), 1)  # several bands
@example(2, 16, (101, 150), (5, 5), (2, 2), (2, 2), 1)
@example(1, 16, (100, 150), (1, 1), (3, 2), (0, 0), 1)
def test_depthwise_convolution(batch, channels, size, kernel, stride, padding, dilation):
    assume(fits(size, kernel, padding, [dilation] * 2))
    layer = fast.Conv2D(channels, channels, kernel, stride, padding, dilation, groups=channels)
    check(randomised(layer), noise([batch, channels, *size]))


@quick
@given(st.sampled_from([1, 6]), st.integers(1, 3), pairs(1, 3), pairs(3, 20),
       st.just("SAME") | st.lists(st.integers(0, 2), min_size=4, max_size=4))  # fmt: skip
@example(1, 3, (1, 1), (16, 16), [1, 0, 1, 2])  # not for Winograd's method
@example(1, 1, (1, 1), (16, 16), [0, 1, 0, 1])  # nor this for the 1x1 one
def test_one_sided_padding(groups, kernel, stride, size, padding):
    channels = 16 if groups == 1 else groups
    layer = fast.Conv2D(channels, channels, kernel, stride, padding, groups=groups)
    check(randomised(layer), noise([2, channels, *size]))


@settings(quick, max_examples=25)
@given(pairs(16, 80), pairs(1, 40))
@example((70, 130), (30, 50))  # several slabs and blocks
@example((200, 70), (58, 57))  # and too many filters for the cache
def test_winograd_convolution(channels, size):
    ins, outs = channels
    shape = (512 // (size[0] * size[1]) + 1, ins, *size)
    assert winograd.suits(Geometry(shape, (outs, ins, 3, 3), shape, (1, 1), (1, 1), (1, 1), 1))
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


@each_activation
@settings(quick, max_examples=20)
@given(batches, st.integers(1, 35), pairs(2, 40), st.booleans(), st.sampled_from([None, True]))
def test_batch_norm(act, batch, channels, size, training, stored):
    layer = randomised(fast.BatchNorm2D(channels, act, use_global_stats=stored))
    layer.train() if training else layer.eval()
    check(layer, 3 * noise([batch, channels, *size]) + 1)


def test_batch_norm_is_accurate_far_from_zero():
    x = noise([4, 3, 50, 50]) + 1000
    exact = x.astype("float64") - x.mean((0, 2, 3), "float64", keepdims=True)
    exact /= exact.std((0, 2, 3), keepdims=True)
    np.testing.assert_allclose(fast.BatchNorm2D(3)(paddle.to_tensor(x)).numpy(), exact, atol=2e-4)


@each_activation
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


@pytest.mark.parametrize("size", [(7, 8), (70, 45)])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "ceil"),
    [(2, 1, "SAME", True), (3, 2, "SAME", False), (3, 2, 0, True), (2, 1, [0, 1, 0, 1], False)],
)
def test_max_pool_with_one_sided_padding(size, kernel, stride, padding, ceil):
    check(fast.MaxPool2D(kernel, stride, padding, ceil_mode=ceil), noise([2, 9, *size]) - 3)


@each_activation
@pytest.mark.parametrize("shape", [[5], [3, 7, 41, 43]])
def test_activations_and_residual_sums(act, shape):
    x, y = 4 * noise(shape), noise(shape, 2)
    if act:
        check(lambda x: fast.activate(x, act), x, tolerance=2e-6)
    for constant in ((), (1,)):
        check(lambda x, y: fast.add(x, y, act), x, y, constant=constant, tolerance=2e-6)


def test_the_two_gradients_of_a_sum_stay_apart():
    def twice(x, y):
        u, v = x * 2, y * 3
        return fast.add(fast.add(fast.add(u, v), u, "relu"), fast.add(x, y))

    check(twice, noise([4, 50]), noise([4, 50], 2))


@quick
@given(st.lists(st.integers(1, 9), max_size=3), pairs(1, 150), st.booleans())
@example([3, 260], (800, 400), True)
def test_linear(rows, widths, bias):
    check(randomised(fast.Linear(*widths, bias_attr=bias)), noise([*rows, widths[0]]))


class Changed(paddle.nn.Layer):
    def forward(self, x):
        return x.scale_(2)


@pytest.mark.parametrize("between", [paddle.nn.Identity, Changed])
@pytest.mark.parametrize(
    ("first", "second", "shape"),
    [
        (fast.GELU, lambda: fast.Linear(128, 128), [5, 128]),
        (
            lambda: fast.BatchNorm2D(16, "swish"),
            lambda: fast.Conv2D(16, 64, 3, padding=1),
            [2, 16, 12, 12],
        ),
    ],
)
def test_a_costly_layer_makes_its_input_again_unless_it_was_changed(first, between, second, shape):
    layer = paddle.nn.Sequential(first(), between(), second())
    check(randomised(layer), noise(shape))
    x = layer[:2](paddle.to_tensor(noise(shape), stop_gradient=False))
    y, hidden = layer[2](x), weakref.ref(x)
    assert (remake.recipe(x) is None) == (between is Changed)
    del x
    assert (hidden() is None) == (between is not Changed) and not y.stop_gradient


@quick
@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(3, 150))
@example([3, 260], 384)
def test_layer_norm(rows, width):
    check(randomised(fast.LayerNorm(width)), noise([*rows, width]) + 3)


@quick
@given(batches, st.integers(1, 3), st.integers(1, 40), pairs(1, 40),
       st.none() | st.lists(st.booleans(), min_size=3, max_size=3))  # fmt: skip
@example(1, 2, 32, (300, 500), [False, True, True])  # several blocks of queries
def test_attention(batch, heads, size, lengths, broadcast):
    query, key, value = (noise([batch, lengths[i > 0], heads * size], i) for i in range(3))
    bias = None
    if broadcast:
        shape = np.where(broadcast, [batch, heads, lengths[0]], 1)
        bias = paddle.to_tensor(noise([*shape, lengths[1]], 5))
    check(lambda *qkv: fast.attention(*qkv, heads, bias=bias), query, key, value)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
@pytest.mark.parametrize("hidden", [-np.inf, -1e9])
def test_masked_self_attention_with_dropout(training, mode, hidden):
    dropout = paddle.nn.Dropout(0.3, mode=mode)
    dropout.train() if training else dropout.eval()
    later = paddle.to_tensor(np.triu(np.full([21, 21], hidden, "float32"), 1))

    def attend(qkv):
        paddle.seed(1)
        return fast.self_attention(qkv, 3, 0.4, dropout, later)

    check(attend, noise([2, 21, 3 * 3 * 15]))


def test_a_learned_attention_bias_gets_its_gradient():
    qkv, bias = noise([2, 9, 24]), noise([2, 9, 9], 2)
    check(lambda qkv, bias: fast.self_attention(qkv, 2, bias=bias), qkv, bias, tuned=False)


@quick
@given(st.lists(st.integers(1, 9), min_size=1, max_size=2), st.integers(1, 70),
       st.sampled_from([0, 0.1]))  # fmt: skip
def test_cross_entropy(rows, classes, smoothing):
    labels = paddle.to_tensor(np.random.default_rng(0).integers(0, classes, rows))
    check(lambda x: fast.cross_entropy(x, labels, smoothing), 5 * noise([*rows, classes]) + 50)


def test_cross_entropy_over_many_classes_matches_float64():
    """Paddle's float32 sum of 18,000 terms is itself 3e-4 off."""
    labels, x = paddle.to_tensor([0, 9_000, 17_999]), 5 * noise([3, 18_000])
    (ours, _), (exact, _) = (
        run(lambda x: fast.cross_entropy(x, labels, 0.1), [x.astype(kind)]) for kind in "fd"
    )
    for a, b in zip(ours, exact, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


@quick
@given(st.integers(1, 5), st.integers(1, 20), st.integers(2, 40), st.integers(1, 8))
@example(3, 40, 18_000, 25)
def test_ctc_loss(lines, steps, classes, longest):
    """Few classes give repeats, and few steps give labels that do not fit."""
    rng = np.random.default_rng(steps)
    labels = paddle.to_tensor(rng.integers(1, classes, [lines, longest]))
    lengths = paddle.to_tensor([longest, *rng.integers(0, longest + 1, lines - 1).tolist()])
    logits = 2 * noise([lines, steps, classes])
    check(lambda x: fast.ctc_loss(x, labels, lengths), logits, tolerance=5e-4)


def test_a_label_beyond_the_classes_is_an_error():
    with pytest.raises((ValueError, IndexError)):
        fast.cross_entropy(paddle.ones([2, 5]), paddle.to_tensor([1, 5]))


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
    check(
        lambda x, w: fast.excite(x, lambda means: (means * w).sin()),
        x,
        noise([channels, 1, 1], 3),
        constant=constant,
    )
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
@given(st.integers(1, 5), st.integers(1, 9), st.integers(1, 12), st.sampled_from([5, 24]),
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


@pytest.mark.parametrize(
    "build",
    [
        *LAYERS.values(),
        lambda: paddle.nn.Sequential(fast.Conv2D(16, 130, 1), fast.Conv2D(130, 130, 3, padding=1)),
        lambda: paddle.nn.Sequential(fast.LayerNorm(40), fast.Linear(40, 300), fast.GELU()),
    ],
)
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
        lambda: fast.Conv2D(4, 4, 3, 2, "VALID"),
        lambda: fast.Conv2D(4, 4, 3, padding=1, padding_mode="reflect"),
        lambda: fast.Conv2D(4, 4, 3, data_format="NHWC"),
        lambda: fast.Conv2DTranspose(4, 4, 3, 2, output_padding=1),
        lambda: fast.LayerNorm([4, 4]),
    ],
)
def test_other_arguments_use_paddles_operator(build):
    check(build(), noise([2, 4, 4, 4]), tuned=False)


def test_other_types_use_paddles_operator():
    check(fast.global_pool, noise([2, 4, 4, 4]).astype("float64"), tuned=False)


def test_a_platform_without_the_libraries_uses_paddles_operator(monkeypatch):
    monkeypatch.setattr(health, "usable", lambda: False)
    check(fast.ConvBN(4, 4, 3, act="relu"), noise([2, 4, 4, 4]), tuned=False)


ROUNDED = {
    "strided": (lambda: fast.Conv2D(20, 24, 3, 2, [0, 1, 0, 1]), [2, 20, 16, 15]),
    "transposed": (lambda: fast.Conv2DTranspose(20, 24, 3, 2), [2, 20, 9, 7]),
    "pointwise": (lambda: fast.Conv2D(33, 47, 1), [2, 33, 31, 35]),
    "linear": (lambda: fast.Linear(401, 135), [3, 133, 401]),
    "attention": (lambda: lambda qkv: fast.self_attention(qkv, 2), [2, 77, 6 * 33]),
}


@pytest.mark.parametrize(("build", "shape"), ROUNDED.values(), ids=ROUNDED)
def test_bfloat16_rounds_the_products_of_both_passes_where_the_processor_has_it(build, shape):
    layer, x = build(), noise(shape)
    exact, _ = run(layer, [x])
    with runtime.bfloat16_products():
        rounded, again = (run(layer, [x])[0] for _ in range(2))
    np.testing.assert_equal(again, rounded)
    errors = [
        np.abs(a - b).max() / (np.abs(b).max() or 1) for a, b in zip(rounded, exact, strict=True)
    ]
    assert max(errors) < 0.02
    assert all((error > 1e-4) == processor.BFLOAT16 for error in errors[:3])


def test_bfloat16_sums_in_float32():
    layer = fast.Linear(4096, 64, paddle.nn.initializer.Constant(1))
    with runtime.bfloat16_products():
        y = layer(paddle.to_tensor(np.tri(64, 4096, 4000, "float32")))
    np.testing.assert_equal(y.numpy()[:, 0], 4001 + np.arange(64))


class Everything(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = paddle.nn.Sequential(
            fast.ConvBN(3, 8, 3, act="leaky_relu"),
            fast.MaxPool2D(4),
            fast.Conv2DTranspose(8, 8, 2, 2),
        )
        self.lstm = fast.LSTM(8, 8, 1, "bidirect")
        self.qkv = paddle.nn.Sequential(fast.LayerNorm(16), fast.GELU(), fast.Linear(16, 48))

    def forward(self, x):
        y = self.layers(x)
        y = fast.upsample(fast.scale_channels(y, fast.global_pool(y)), x.shape[2:], "bilinear")
        y = self.lstm(y.mean(2).transpose([0, 2, 1]))[0]
        return fast.add(y, fast.self_attention(self.qkv(y), 2), "relu")


def test_the_layers_export_with_dynamic_shapes(tmp_path):
    model, x = randomised(Everything()), paddle.to_tensor(noise([2, 3, 12, 20]))
    model.eval()
    expected = model(x).numpy()
    with runtime.plain_layers():
        spec = paddle.static.InputSpec([None, 3, None, None])
        paddle.jit.save(paddle.jit.to_static(model, [spec], full_graph=True), f"{tmp_path}/model")
    np.testing.assert_allclose(paddle.jit.load(f"{tmp_path}/model")(x).numpy(), expected, atol=1e-4)
