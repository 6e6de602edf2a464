# A small U-Net decoder on a frozen vision transformer: the one to try first with few masks.
# With --data it takes DINOv2's weights. Alone it trains a tiny transformer on generated shapes.
_base_: seg_unet.yml

Architecture:
  algorithm: ViT
  Backbone: {name: ViT, model: tiny, maps: [1, 2]}
  Neck: {widths: [16, 32, 64, 128], image_levels: 3}

Averaging: null

Train:
  dataset:
    transforms:
      - DecodeImage: {img_mode: RGB}
      - DecodeMask:
      - Rescale:
      - RandomWarp: {size: [70, 70], scale: [0.7, 1.4], flip: 0.5}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, mask]}

Eval:
  dataset:
    transforms:
      - DecodeImage: {img_mode: RGB}
      - DecodeMask:
      - Rescale: {multiple: 14} # whole patches
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, mask]}

WithData:
  Global:
    max_steps: 1200
    eval_batch_step: 600
    short_side: 308
    cached_views: 4
  Architecture:
    Backbone: {model: dinov2-small, pretrained: hf://facebook/dinov2-small, maps: [9, 12]}
  Optimizer:
    lr_scale: {backbone: 0.01}
  PostProcess: {window: 672} # attention's cost grows with the square of the area
  Train:
    dataset:
      transforms:
        - DecodeImage: {img_mode: RGB, cache_mb: 400}
        - DecodeMask:
        - Rescale:
        - RandomWarp: {size: [308, 308], scale: [0.9, 1.3], flip: 0.5}
        - NormalizeImage: {order: hwc}
        - ToCHWImage:
        - KeepKeys: {keep_keys: [image, mask]}
