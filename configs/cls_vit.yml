# A linear classifier on a frozen vision transformer: the one to try first with few images.
# With --data it takes DINOv2's weights. Alone it trains a tiny transformer on generated shapes.
_base_: cls_resnet.yml

Global:
  max_steps: 150
  eval_batch_step: 75
  print_batch_step: 50
  image_size: 42

Architecture:
  algorithm: ViT
  Backbone: {name: ViT, model: tiny}

Loss: {label_smoothing: 0.0, scarce_margin: 10}

Averaging: null

WithData:
  Global:
    epoch_num: 30
    min_steps: 500
    eval_batch_epoch: 5
    image_size: 168 # a multiple of the patches' 14 pixels
    cached_views: 1
  Architecture:
    Backbone: {model: dinov2-small, pretrained: hf://facebook/dinov2-small, trained_blocks: 0}
    Head: {dropout: 0.2}
  Optimizer:
    lr: {learning_rate: 0.003}
    lr_scale: {head: 1, backbone: 0.01}
  Train:
    loader: {batch_size_per_card: 64}
    dataset:
      transforms:
        - DecodeImage: {img_mode: RGB}
        - ClsLabelEncode:
        - ResizeImage:
        - NormalizeImage: {order: hwc}
        - ToCHWImage:
        - KeepKeys: {keep_keys: [image, label]}
