# A small sub-pixel network. Alone it trains on generated scenes; with --data, on your own images.
Global:
  scale: 2
  max_steps: 200
  eval_batch_step: 100
  print_batch_step: 25

Architecture: {model_type: superres, width: 32, layers: 4}
Loss: {name: PixelLoss}
PostProcess: {name: ToImage}
Metric: {name: Fidelity}

Optimizer:
  name: Adam
  beta2: 0.99
  lr: {name: Cosine, learning_rate: 0.002, warmup_ratio: 0.03}

Train:
  dataset:
    name: GeneratedPairs
    size: 48
    transforms: [{RandomPatch: {size: 24}}, ToPlanes, EncodeTarget]
  loader: {batch_size_per_card: 8}

Eval:
  dataset:
    name: GeneratedPairs
    count: 20
    size: 48
    seed: 1
    transforms: [{DecodeImage: {img_mode: BGR}}, ToPlanes]
  loader: {batch_size_per_card: 4}

WithData:
  Global: {max_steps: 5000, eval_batch_step: 1000, print_batch_step: 250}
