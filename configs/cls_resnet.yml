# A ResNet-18 image classifier. Alone it trains on generated shapes; with --data, it fine-tunes
# ImageNet weights on your images.
Global:
  max_steps: 40
  eval_batch_step: 20
  image_size: 32

Architecture:
  model_type: cls
  algorithm: ResNet
  Backbone: {name: ResNet, layers: 18}
  Head: {name: ClsHead}

Loss: {name: ClsLoss, label_smoothing: 0.1}

Optimizer:
  name: AdamW
  weight_decay: 0.05
  one_dim_param_no_weight_decay: true
  lr: {name: Cosine, learning_rate: 0.001, warmup_ratio: 0.1}

Averaging: {name: EMA, decay: 0.99}

PostProcess: {name: ClsPostProcess, topk: 3}

Metric: {name: ClsMetric, main_indicator: acc}

Train:
  dataset:
    name: SyntheticShapes
    count: 1000
    size: 64
    transforms:
      - DecodeImage: {img_mode: RGB}
      - ClsLabelEncode:
      - RandomResizedCrop: {min_area: 0.6}
      # Set prob to 0 where a mirror image is another class, as with letters or arrows.
      - RandomFlip: {prob: 0.5}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, label]}
  loader: {batch_size_per_card: 32, shuffle: true, drop_last: false}

Eval:
  dataset:
    name: SyntheticShapes
    count: 200
    size: 64
    seed: 1
    transforms:
      - DecodeImage: {img_mode: RGB}
      - ClsLabelEncode:
      - ResizeImage:
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, label]}
  loader: {batch_size_per_card: 32}

WithData:
  Global:
    epoch_num: 5
    min_steps: 100
    eval_batch_epoch: 1
    image_size: 128
  Architecture:
    Backbone: {pretrained: hf://timm/resnet18.a1_in1k, frozen_stages: 2}
  Optimizer:
    # These weights are large and their features small, so both rates are higher than usual.
    lr: {learning_rate: 0.002}
    lr_scale: {head: 10}
  PostProcess: {topk: 5}
