Global:
  epoch_num: 4
  print_batch_step: 1
  use_visualdl: false
Architecture: {model_type: toy}
Loss: {name: Squares}
Optimizer:
  name: Adam
  lr: {name: Cosine, learning_rate: 3e-2}
PostProcess: {name: Value}
Metric: {name: Error}
Callbacks: [Kill]
Train:
  dataset:
    name: Points
    count: 40
    transforms:
      - Jitter:
      - Target:
      - KeepKeys: {keep_keys: [y, x]}
  loader: {batch_size_per_card: 8, num_workers: 0}
Eval:
  dataset:
    name: Points
    count: 11
    seed: 1
    transforms:
      - Target:
  loader: {batch_size_per_card: 4, num_workers: 0}
