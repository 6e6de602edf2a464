# PP-OCRv6's text detector. With --data it fine-tunes the published small model on your pages.
# Alone it downloads nothing, and trains the tiny network from scratch on generated ones.
_base_: det_db.yml

Architecture:
  Backbone: {name: PPLCNetV4, model_size: tiny, det: true}
  Neck: {name: RepLKFPN, out_channels: 64, dilated_kernel_size: 5}

WithData:
  Global:
    pretrained_model: PP-OCRv6_small_det
    max_steps: 2700
    eval_batch_step: 1350
  Architecture:
    Backbone: {model_size: small}
    Neck: {out_channels: 96, dilated_kernel_size: 7}
  Optimizer:
    beta2: 0.99
    weight_decay: 0.0
    lr: {learning_rate: 0.0003}
    lr_scale: {head.thresh: 10} # an inference model lacks this branch, so it starts afresh
  PostProcess: {thresh: 0.55, box_thresh: 0.6, unclip_ratio: 1.8}
  Train:
    dataset:
      transforms:
        - DecodeImage: {img_mode: BGR, cache_mb: 400}
        - DetLabelEncode:
        - IaaAugment:
            augmenter_args:
              # Keep these two keys equal to DetResizeForTest's, below.
              - {type: LimitSide, args: &size {limit_side_len: 1280, limit_type: resize_long}}
              - {type: Affine, args: {rotate: [-2, 2]}}
              - {type: Resize, args: {size: [0.85, 1.2]}}
        - RandomWindow: {size: [256, 192]}
        - MakeBorderMap: {shrink_ratio: 0.4}
        - MakeShrinkMap: {shrink_ratio: 0.4, min_text_size: 4}
        - NormalizeImage: {order: hwc}
        - ToCHWImage:
        - KeepKeys:
            keep_keys: [image, threshold_map, threshold_mask, shrink_map, shrink_mask]
    loader: {batch_size_per_card: 4}
  Eval:
    dataset:
      transforms:
        - DecodeImage: {img_mode: BGR}
        - DetLabelEncode:
        - DetResizeForTest: *size
        - NormalizeImage: {order: hwc}
        - ToCHWImage:
        - KeepKeys:
            keep_keys: [image, shape, polys, ignore_tags]
