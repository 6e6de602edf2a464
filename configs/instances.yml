# The anchor-free detector with a mask for each object. Alone it learns generated shapes; with
# --data it starts from ImageNet weights.
Global:
  image_size: 128 # the long side, in training and after
  tile: auto # images that are far too large for image_size are cut into windows
  max_steps: 400
  eval_batch_step: 200
  print_batch_step: 20

Architecture:
  model_type: instances
  algorithm: AnchorFree
  Backbone: {name: DarkNet, width: 8, blocks: [0, 1, 1, 1, 0]}
  Neck: {name: PAN, width: 32, strides: [4, 8, 16, 32]} # the first is for the masks
  Head: {name: InstanceHead}

Loss: {name: InstanceLoss}

Optimizer:
  name: AdamW
  weight_decay: 0.05
  one_dim_param_no_weight_decay: true
  lr: {name: Cosine, learning_rate: 0.004, warmup_ratio: 0.05}

Averaging: {name: EMA, decay: 0.995}

PostProcess: {name: MaskNMS, score_threshold: 0.25, eval_threshold: 0.02, nms_threshold: 0.5}

Metric: {name: InstanceMetric, main_indicator: mask_map}

Train:
  dataset:
    name: SyntheticShapes
    count: 1000
    size: 128
    transforms:
      - DecodeImage: {img_mode: RGB, cache_mb: 400}
      - InstanceLabelEncode:
      - RandomCrop: {min_scale: 0.7}
      - ResizeToFit:
      - RandomExpand: {ratio: 1.3, prob: 0.3}
      - RandomFlip:
      - RandomDistort:
      - Mosaic: {prob: 0.5, off_ratio: 0.2}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, boxes, class_ids, ignored, instances, instance_ids]}
  loader:
    batch_size_per_card: 8
    batch_transforms:
      - BatchRandomResize: {scale: [1, 1]} # only pads

Eval:
  dataset:
    name: SyntheticShapes
    count: 100
    size: 128
    seed: 1
    transforms:
      - DecodeImage: {img_mode: RGB}
      - InstanceLabelEncode:
      - ResizeToFit: {pad_to: 16}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, shape]}
  loader: {batch_size_per_card: 8}

WithData:
  Global:
    image_size: 320
    max_steps: 750
    eval_batch_step: 250
    print_batch_step: 50
  Architecture:
    Backbone: {name: ResNet, layers: 18, pretrained: hf://timm/resnet18.a1_in1k, frozen_stages: 1}
    Neck: {width: 64}
  Optimizer:
    lr: {learning_rate: 0.002}
    lr_scale: {backbone: 0.5}
  Train:
    loader: {batch_size_per_card: 4}
