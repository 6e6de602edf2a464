# A small DB text detector. Alone it trains on generated pages; with --data, on your own.
Global:
  max_steps: 400
  eval_batch_step: 200
  print_batch_step: 20

Architecture:
  model_type: det
  algorithm: DB
  Backbone: {name: CompactNet}
  Neck: {name: DBFPN, out_channels: 64}
  Head: {name: DBHead, k: 50}

Loss: {name: DBLoss, main_loss_type: BCELoss, alpha: 2, beta: 5, ohem_ratio: 3}

Optimizer:
  name: AdamW
  weight_decay: 0.05
  clip_norm_global: 5
  lr: {name: Cosine, learning_rate: 0.006, warmup_ratio: 0.05}

Averaging: {name: EMA, decay: 0.995}

PostProcess: {name: DBPostProcess, thresh: 0.6, box_thresh: 0.65, unclip_ratio: 1.6, max_candidates: 3000}

Metric: {name: DetMetric, main_indicator: hmean}

Train:
  dataset:
    name: SyntheticPages
    count: 1000
    size: 160
    transforms:
      - DecodeImage: {img_mode: BGR, cache_mb: 400}
      - DetLabelEncode:
      - IaaAugment:
          augmenter_args:
            # Keep limit_side_len equal to DetResizeForTest's, below.
            - {type: LimitSide, args: {limit_side_len: &side 1280}}
            - {type: Affine, args: {rotate: [-2, 2]}}
            - {type: Resize, args: {size: [0.85, 1.25]}}
      - RandomWindow: {size: [160, 160]}
      # Shrinking less than the usual 0.4 leaves enough of a word 10 pixels high to measure.
      - MakeBorderMap: {shrink_ratio: 0.5}
      - MakeShrinkMap: {shrink_ratio: 0.5, min_text_size: 4}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys:
          keep_keys: [image, threshold_map, threshold_mask, shrink_map, shrink_mask]
  loader: {batch_size_per_card: 8, shuffle: true, drop_last: false}

Eval:
  dataset:
    name: SyntheticPages
    count: 50
    size: 320
    seed: 1
    transforms:
      - DecodeImage: {img_mode: BGR}
      - DetLabelEncode:
      - DetResizeForTest: {limit_side_len: *side, limit_type: max}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys:
          keep_keys: [image, shape, polys, ignore_tags]
  loader: {batch_size_per_card: 1}

WithData:
  Global:
    max_steps: 3000
    eval_batch_step: 500
    print_batch_step: 50
