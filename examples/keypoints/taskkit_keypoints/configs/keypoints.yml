# Heatmaps from a small network. Alone it learns generated figures; with --data, your own labels.
Global:
  image_size: 64 # the long side, in training and after
  max_steps: 150
  eval_batch_step: 75
  print_batch_step: 25

Architecture:
  model_type: keypoints
  Backbone: {name: CompactNet, widths: [16, 32, 48, 64]}
  Neck: {name: DBFPN, out_channels: 32}
  Head: {name: HeatmapHead}

Loss: {name: HeatmapLoss}
PostProcess: {name: Peaks}
Metric: {name: OKS, sigma: 0.05}

Optimizer:
  name: Adam
  lr: {name: Cosine, learning_rate: 0.004, warmup_ratio: 0.05}

Train:
  dataset:
    name: Figures
    size: 64
    transforms:
      - DecodeImage:
      - PointLabelEncode:
      - ResizeToFit: {square: true, pad_to: 32}
      - RandomWarp: {scale: [0.8, 1.2], degrees: 15, flip: 0.5}
      - KeepLargest: # of those that the warp leaves in the picture
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
  loader: {batch_size_per_card: 8}

Eval:
  dataset:
    name: Figures
    count: 200
    size: 64
    seed: 1
    transforms:
      - DecodeImage:
      - PointLabelEncode:
      - ResizeToFit: {square: true, pad_to: 32}
      - KeepLargest:
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
  loader: {batch_size_per_card: 8}

WithData:
  Global: {image_size: 256, max_steps: 3000, eval_batch_step: 500, print_batch_step: 100}
  Architecture:
    Backbone: {widths: [32, 48, 64, 128], blocks: [1, 1, 2, 2]}
    Neck: {out_channels: 64}
