"""How each toolkit's configs are recognised, and where they keep what taskkit can use."""

import re

from taskkit import Node
from taskkit_plugins.vision.toolkits.translation import Translation

_BATCH = "Train.loader.batch_size_per_card"
_RESNET = re.compile(r"ResNet(\d+)(_v[cd])?")
_MOBILENET = re.compile(r"MobileNetV3_(large|small)_x(\d)_(\d+)")
_PATCH, _STRIDE = 14, 32


def paddleseg(config: Node) -> Translation | None:
    new = Translation("PaddleSeg", config, "seg_unet.yml")
    model = new.peek("model.type")
    if not (model or config.keys() & {"train_dataset", "val_dataset", "iters"}):
        return None
    if "deeplab" in str(model).lower():
        new.nearest = "seg_deeplab.yml"
    if model in ("UNet", "DeepLabV3P"):
        new.take("model.type")
    new.folder("train_dataset.dataset_root", new.peek("train_dataset.train_path"))
    new.carry("Global.max_steps", "iters")
    new.carry(_BATCH, "batch_size")
    rate = "lr_scheduler.learning_rate" if "lr_scheduler" in config else "learning_rate.value"
    new.optimizer("optimizer.type", rate, "optimizer.momentum")
    transforms = "train_dataset.transforms"
    crop = new.sides(*new.steps(transforms, "crop_size"))
    if size := crop or new.sides(*new.steps(transforms, "target_size")):  # width, then height
        new.overrides["Global.short_side"] = "null" if crop else min(size)
        new.overrides["Train.dataset.transforms.RandomWarp.size"] = f"[{size[-1]},{size[0]}]"
    if _named_backbone(new, "model.backbone.type") == "MobileNetV3" and "unet" in new.nearest:
        new.overrides["Architecture.Neck.widths"] = "[24,48,96,128]"  # it has a fourth map
    return new


def paddleclas(config: Node) -> Translation | None:
    if not config.keys() & {"Arch", "DataLoader"}:
        return None
    new, train = Translation("PaddleClas", config, "cls_resnet.yml"), "DataLoader.Train"
    tags = new.peek("Global.use_multilabel") or "MultiLabel" in str(
        new.peek(f"{train}.dataset.name")
    )
    if tags or re.match("ViT|DeiT|CLIP|Swin", str(new.peek("Arch.name"))):
        new.nearest = "tags_vit.yml" if tags else "cls_vit.yml"
    new.folder(f"{train}.dataset.image_root", new.peek(f"{train}.dataset.cls_label_path"))
    new.carry("Global.epoch_num", "Global.epochs")
    new.carry(_BATCH, f"{train}.sampler.batch_size")
    new.optimizer("Optimizer.name", "Optimizer.lr.learning_rate", "Optimizer.momentum")
    transforms = f"{train}.dataset.transform_ops"
    sizes = [
        *new.steps(transforms, "RandCropImage.size"),
        *new.steps(transforms, "ResizeImage.size"),
    ]
    if size := new.sides(*sizes, "Global.image_shape"):
        _image_size(new, max(size), _PATCH if "vit" in new.nearest else 1)
    if "vit" not in new.nearest:
        _named_backbone(new, "Arch.name" if not new.peek("Arch.Backbone") else "Arch.Backbone.name")
    return new


def paddledetection(config: Node) -> Translation | None:
    if not config.keys() & {"_BASE_", "TrainReader", "TrainDataset", "LearningRate"}:
        return None
    new = Translation("PaddleDetection", config, "objdet_anchorfree.yml")
    architecture = str(config.get("architecture"))
    # A copied file has only the names of its bases and weights to show what it trains.
    hints = f"{architecture} {config.get('_BASE_')} {config.get('weights')}".lower()
    fields = str(new.peek("TrainDataset.data_fields"))
    if re.search("mask_?r|maskdino|solov2|queryinst|coco_instance", hints) or "gt_poly" in fields:
        new.nearest = "instances.yml"
    elif "yolov3" in hints and not re.search("ppyoloe", f"{hints} {list(config)}".lower()):
        new.nearest = "objdet_yolov3.yml"
        new.take("architecture")
    new.folder("TrainDataset.dataset_dir")
    new.carry("Global.epoch_num", "epoch")
    new.carry(_BATCH, "TrainReader.batch_size")
    optimizer = "OptimizerBuilder.optimizer"
    new.optimizer(f"{optimizer}.type", "LearningRate.base_lr", f"{optimizer}.momentum")
    resized = new.steps("EvalReader.sample_transforms", "Resize.target_size")
    if size := new.sides("eval_size", *resized, "TestReader.inputs_def.image_shape"):
        _image_size(new, max(size), _STRIDE)
    _detector_backbone(new, f"{architecture}.backbone")
    return new


def _image_size(new: Translation, side: int, multiple: int) -> None:
    new.overrides["Global.image_size"] = fitted = max(round(side / multiple), 1) * multiple
    if fitted != side:
        new.notes.append(f"The size {side} is rounded to a multiple of {multiple}")


def _named_backbone(new: Translation, key: str) -> str | None:
    """Carry over a backbone whose name holds its sizes, and give its family."""
    name = str(new.peek(key))
    if (parts := _RESNET.fullmatch(name)) and new.resnet(int(parts[1]), bool(parts[2])):
        new.take(key)
        return "ResNet"
    if parts := _MOBILENET.fullmatch(name):
        new.take(key)
        new.backbone("MobileNetV3", model_name=parts[1], scale=f"{parts[2]}.{parts[3]}")
        return "MobileNetV3"
    return None


def _detector_backbone(new: Translation, key: str) -> None:
    """A detector names its backbone, whose sizes are in a section of that name."""
    name = new.peek(key)
    if name == "ResNet":
        variant = new.peek("ResNet.variant") not in (None, "b")
        if not new.resnet(new.peek("ResNet.depth") or 50, variant):
            return
        new.take("ResNet.depth")
    elif name == "MobileNetV3":
        size = "small" if new.take("MobileNetV3.model_name") == "small" else "large"
        new.backbone(name, model_name=size, scale=new.number("MobileNetV3.scale", float) or 1.0)
    elif name == "DarkNet":
        new.take("DarkNet.depth")  # which can only be 53
        new.backbone(name)
    else:
        return
    new.take(key)
