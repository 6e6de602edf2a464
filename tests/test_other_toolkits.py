"""A config of PaddleSeg, PaddleClas or PaddleDetection is answered with a command that works."""

import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.cli.parser import build
from taskkit.config.layers import flatten, parse_overrides, read_config
from taskkit.config.resolve import resolve

SEG_BASE = """
batch_size: 3
iters: 900
train_dataset:
  type: Dataset
  dataset_root: my data
  train_path: my data/train_list.txt
  transforms:
    - type: RandomHorizontalFlip
    - {type: RandomPaddingCrop, crop_size: [96, 64]}
optimizer: {type: sgd, momentum: 0.8}
lr_scheduler: {type: PolynomialDecay, learning_rate: 0.02}
"""
SEG = "_base_: base.yml\niters: 700\nmodel: {type: %s, backbone: {type: %s, output_stride: 8}}"
CLAS = """
Global: {epochs: 7, output_dir: out, use_multilabel: %s}
Arch: {name: %s, class_num: 2}
Optimizer: {name: AdamW, lr: {name: Cosine, learning_rate: 5e-4}}
DataLoader:
  Train:
    dataset:
      image_root: my data/images
      cls_label_path: my data/train_list.txt
      transform_ops: [{DecodeImage: {to_rgb: True}}, {RandCropImage: {size: 64}}]
    sampler: {batch_size: 3}
"""
DETECTION = """
_BASE_: ['../runtime.yml']
architecture: %s
%s: {backbone: %s}
ResNet: {depth: 50, variant: d}
MobileNetV3: {model_name: small, scale: 1.}
epoch: 7
TrainDataset:
  !VOCDataSet
    dataset_dir: my data
LearningRate:
  base_lr: 0.003
  schedulers:
  - !CosineDecay
    max_epochs: 9
TrainReader: {batch_size: 3}
EvalReader:
  sample_transforms: [{Decode: {}}, {Resize: {target_size: [64, 100]}}]
"""
VOC = (
    "<annotation><filename>%d.png</filename><object><name>a</name><bndbox><xmin>9</xmin>"
    "<ymin>9</ymin><xmax>40</xmax><ymax>40</ymax></bndbox></object></annotation>"
)


def detection(architecture, backbone):
    return DETECTION % (architecture, architecture, backbone)


def answer(text):
    Path("base.yml").write_text(SEG_BASE)
    Path("theirs.yml").write_text(text)
    with pytest.raises(UserError) as refusal:
        taskkit.train("theirs.yml")
    return str(refusal.value)


def suggested(message):
    [line] = [line for line in message.splitlines() if line.startswith("  taskkit train")]
    return shlex.split(line)[1:]


def write_data(toolkit):
    root, lines = Path("my data"), []
    labels = root / "annotations"
    for folder in (root / "images", labels):
        folder.mkdir(parents=True)
    for at in range(6):
        pixels = np.random.default_rng(at).integers(0, 255, (64, 64, 3), np.uint8)
        cv2.imwrite(str(root / f"images/{at}.png"), pixels)
        if toolkit == "PaddleSeg":
            cv2.imwrite(str(labels / f"{at}.png"), np.tri(64, dtype=np.uint8))
            lines.append(f"images/{at}.png annotations/{at}.png\n")
        elif toolkit == "PaddleClas":
            lines.append(f"{at}.png {at % 2}\n")
        else:
            (labels / f"{at}.xml").write_text(VOC % at)
    if lines:
        (root / "train_list.txt").write_text("".join(lines[:4]))
        (root / "val_list.txt").write_text("".join(lines[4:]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("toolkit", "text", "nearest", "expected"),
    [
        (
            "PaddleSeg",
            SEG % ("DeepLabV3P", "ResNet18_vd"),
            "seg_deeplab.yml",
            {"Global.max_steps": 700, "Optimizer.momentum": 0.8, "Global.short_side": None},
        ),
        (
            "PaddleSeg",
            SEG % ("FCN", "MobileNetV3_small_x0_35"),
            "seg_unet.yml",
            {"Optimizer.lr.learning_rate": 0.02, "Architecture.Backbone.scale": 0.35},
        ),
        (
            "PaddleClas",
            CLAS % (False, "ResNet34"),
            "cls_resnet.yml",
            {"Global.epoch_num": 7, "Architecture.Backbone.layers": 34, "Global.image_size": 64},
        ),
        (
            "PaddleClas",
            CLAS % (False, "MobileNetV3_large_x0_5"),
            "cls_resnet.yml",
            {"Optimizer.lr.learning_rate": 5e-4, "Architecture.Backbone.model_name": "large"},
        ),
        (
            "PaddleDetection",
            detection("YOLOv3", "MobileNetV3"),
            "objdet_yolov3.yml",
            {"Global.epoch_num": 7, "Global.max_steps": None, "Global.image_size": 96},
        ),
    ],
    ids=["deeplab", "fcn", "resnet", "mobilenet", "yolo"],
)
def test_the_suggested_command_trains(toolkit, text, nearest, expected):
    write_data(toolkit)
    message = answer(text)
    assert f"theirs.yml: this is a {toolkit} config" in message and "no folder" not in message
    words = suggested(message)
    given = build()[0].parse_args(words)
    assert (given.config, given.data) == (nearest, "my data")
    job = resolve(read_config(nearest)[0], given.data, parse_overrides(given.overrides))
    expected = expected | {"Train.loader.batch_size_per_card": 3}
    assert {key: flatten(job.config).get(key) for key in expected} == expected
    short = ["Global.max_steps=1", "Global.use_visualdl=false", "Train.loader.num_workers=0"]
    offline = ["Architecture.Backbone.pretrained=null"] * ("hf://" in message)
    assert main([*words, *short, *offline]) == 0


@pytest.mark.parametrize(
    ("text", "nearest", "said"),
    [
        (detection("MaskRCNN", "ResNet"), "instances.yml", "pretrained=hf://timm/resnet50"),
        (detection("PicoDet", "LCNet"), "objdet_anchorfree.yml", "over: architecture, PicoDet,"),
        (detection("YOLOv3", "DarkNet"), "objdet_yolov3.yml", "{name: DarkNet}"),
        ("_BASE_: [_base_/yolov3_reader.yml]", "objdet_yolov3.yml", "yours in place of DIR"),
        (CLAS % (False, "ViT_base_patch16_224"), "cls_vit.yml", "Global.image_size=70"),
        (CLAS % (True, "MobileNetV1"), "tags_vit.yml", "no folder my data here"),
        (SEG % ("UNet", "STDC2"), "seg_unet.yml", "RandomWarp.size=[64,96]"),
        ("_base_: ../gone.yml\niters: 5", "seg_unet.yml", "keys are lost: ../gone.yml"),
        ("_base_: theirs.yml\nmodel: {type: [1]}\niters: many", "seg_unet.yml", "model, iters."),
    ],
    ids=range(9),
)
def test_the_nearest_config_takes_the_keys(text, nearest, said):
    message = answer(text)
    given = build()[0].parse_args(suggested(message))
    assert given.config == nearest and said in message
    resolve(read_config(nearest)[0], {"train": []}, parse_overrides(given.overrides)).validate()


def test_what_is_left_behind_is_named():
    left = answer(SEG % ("DeepLabV3P", "ResNet101_vd")).partition("Not carried over: ")[2]
    assert left.rstrip(".").split(", ") == [
        *("train_dataset.type", "train_dataset.train_path"),
        *("train_dataset.transforms (but for the size)", "lr_scheduler.type", "model.backbone"),
    ]


def test_taskkits_own_mistakes_keep_their_messages():
    assert "_base_: gone.yml is neither a file" in answer("_base_: gone.yml\nGlobal: {seed: 1}")
    assert "the tag !Odd is not allowed" in answer("Global: !Odd {seed: 1}")
    assert "iters: unknown key" in answer("_base_: cls_resnet.yml\niters: 5")


def test_a_valid_config_asks_no_task(monkeypatch):
    monkeypatch.setattr("taskkit.config.layers.refuse_foreign", pytest.fail)
    Path("part.yml").write_text("PostProcess: {topk: 2}")
    assert read_config("det_db.yml")[0] and read_config("part.yml")[0]
