import socket

import huggingface_hub
import numpy as np
import paddle
import pytest
from safetensors.numpy import save_file

from taskkit import UserError
from taskkit_plugins.vision.nets import ResNet
from taskkit_plugins.vision.nets.pretrained import read

# Every 333rd logit that PyTorch 2.13 computes from the same files, for both images below.
PYTORCH = {
    18: [-9.25895, -7.05102, -9.15294, -6.05222, -9.18038, -7.07361, -7.11038, -5.1704],
    50: [-14.67982, -9.03319, -11.35966, -12.39978, -18.72768, -14.16785, -9.32404, -12.38994],
}


@pytest.mark.slow
@pytest.mark.parametrize("layers", PYTORCH)
def test_imagenet_weights_give_pytorchs_logits(layers):
    source = f"hf://timm/resnet{layers}.a1_in1k"
    try:
        weights = read(source)
    except UserError as error:
        pytest.skip(f"the model hub is out of reach: {error}")
    model = ResNet(3, layers, pretrained=source)
    model.load_pretrained()
    model.eval()
    images = np.sin(np.arange(2 * 3 * 96 * 128.0) ** 2 * 1e-5).reshape(2, 3, 96, 128)
    pooled = model(paddle.to_tensor(images, "float32"))[-1].numpy().mean((2, 3))
    logits = pooled @ weights["fc.weight"].T + weights["fc.bias"]
    np.testing.assert_allclose(logits[:, ::333].ravel(), PYTORCH[layers], atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A ResNet-18 file as torchvision names it, and the values that it holds."""
    state = {key: tensor.numpy() + 0.01 for key, tensor in ResNet(3).state_dict().items()}
    theirs = {
        key.replace("._mean", ".running_mean").replace("._variance", ".running_var"): array
        for key, array in state.items()
    }
    theirs |= {"fc.bias": np.zeros(9, "float32"), "bn1.num_batches_tracked": np.array(7)}
    path = tmp_path_factory.mktemp("weights") / "resnet18.safetensors"
    save_file(theirs, path)
    return str(path), state


def test_a_local_file_sets_every_tensor(local):
    path, state = local
    model = ResNet(3, output_stride=8, pretrained=path)
    model.load_pretrained()
    for key, tensor in model.state_dict().items():
        np.testing.assert_array_equal(tensor.numpy(), state[key])


def test_another_depth_is_refused(local):
    with pytest.raises(UserError, match=r"ResNet-34.*layer1\.2\.conv1\.weight.*Backbone\.layers"):
        ResNet(3, 34, pretrained=local[0]).load_pretrained()


@pytest.mark.parametrize(("name", "message"), [("gone", "not a file"), ("a.pth", "safetensors")])
def test_an_unusable_file_is_refused_only_when_loaded(name, message, tmp_path):
    (tmp_path / "a.pth").write_bytes(b"PK\x03\x04 and so on")
    model = ResNet(3, pretrained=name)
    with pytest.raises(UserError, match=message):
        model.load_pretrained()


def test_an_unreachable_hub_names_the_way_on(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/model.safetensors"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *names, **keys: url)
        with pytest.raises(UserError, match=r"-o Architecture\.Backbone\.pretrained=null"):
            read("hf://someone/uncached")


@pytest.mark.parametrize("pretrained", [True, False])
def test_only_pretrained_stages_freeze(pretrained, local):
    model = ResNet(3, pretrained=local[0] if pretrained else None, frozen_stages=2)
    model.train()
    model(paddle.randn([2, 3, 64, 64]))[-1].mean().backward()
    early, late = model.layer2[1], model.layer3[0]
    assert (early.conv2.weight.grad is None) == (model.conv1.weight.grad is None) == pretrained
    assert early.bn2._mean.numpy().any() != pretrained
    assert late.conv1.weight.grad is not None and late.bn1._mean.numpy().any()
