# A label for each residue, such as its secondary structure, with residual convolutions.
# Alone it trains on generated chains; with --data, on your own.
Global:
  max_steps: 150
  eval_batch_step: 75
  print_batch_step: 25

Architecture:
  model_type: protein
  Encoder: {name: ResNet}
  Head: {name: ResidueLabels}  # Loss, PostProcess and Metric follow from the head

Optimizer:
  name: AdamW
  clip_norm_global: 1
  lr: {name: Cosine, learning_rate: 0.004, warmup_ratio: 0.05}

Train:
  dataset:
    name: GeneratedProteins
    transforms: [{RandomCrop: {size: 128}}, Tokenize, EncodeLabels]
  loader: {batch_size_per_card: 16, batch_transforms: [Pad], num_workers: 0}

Eval:
  dataset:
    name: GeneratedProteins
    count: 200
    seed: 1
    transforms: [Tokenize]  # the metric reads the labels themselves
  loader: {batch_size_per_card: 4, batch_transforms: [Pad], num_workers: 0}

WithData:
  Global: {max_steps: 3000, eval_batch_step: 1000, print_batch_step: 100}
