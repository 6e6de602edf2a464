# U-Net on the first three stages of a ResNet-18. Alone it trains on generated shapes; with --data,
# on your own images, from ImageNet weights.
Global:
  max_steps: 300
  eval_batch_step: 150
  print_batch_step: 20

Architecture:
  model_type: seg
  algorithm: UNet
  Backbone: {name: ResNet, layers: 18, stages: 3}
  Neck: {name: UNet, widths: [24, 48, 96], convs: 1}
  Head: {name: SegHead}

Loss: {name: SegLoss, cross_entropy: 1, dice: 1, class_weights: auto}

Optimizer:
  name: AdamW
  weight_decay: 0.05
  one_dim_param_no_weight_decay: true
  lr: {name: Polynomial, learning_rate: 0.004, power: 0.9, warmup_ratio: 0.05}

Averaging: {name: EMA, decay: 0.99}

PostProcess: {name: SegPostProcess, window: 1024}

Metric: {name: SegMetric, main_indicator: miou}

Train:
  dataset:
    name: SyntheticShapes
    count: 1000
    size: 96
    transforms:
      - DecodeImage: {img_mode: RGB, cache_mb: 400}
      - DecodeMask:
      - Rescale:
      - RandomWarp: {size: [64, 64], scale: [0.7, 1.4], flip: 0.5}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, mask]}
  loader: {batch_size_per_card: 8, shuffle: true, drop_last: false}

Eval:
  dataset:
    name: SyntheticShapes
    count: 100
    size: 96
    seed: 1
    transforms:
      - DecodeImage: {img_mode: RGB}
      - DecodeMask:
      - Rescale:
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, mask]}
  loader: {batch_size_per_card: 2}

WithData:
  Global:
    max_steps: 1600
    eval_batch_step: 400
    print_batch_step: 50
    short_side: 224 # images are resized to this; null keeps their own size
  Architecture:
    Backbone: {pretrained: "hf://timm/resnet18.a1_in1k", frozen_stages: 1}
  Optimizer:
    lr_scale: {backbone: 0.3}
  Train:
    dataset:
      transforms:
        - DecodeImage: {img_mode: RGB, cache_mb: 400}
        - DecodeMask:
        - Rescale:
        - RandomWarp: {size: [128, 128], scale: [0.7, 1.4], flip: 0.5}
        - NormalizeImage: {order: hwc}
        - ToCHWImage:
        - KeepKeys: {keep_keys: [image, mask]}
