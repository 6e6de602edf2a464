# A BiGRU-CRF tagger. Alone it trains on generated sentences; with --data, on CoNLL files.
Global:
  max_steps: 150
  eval_batch_step: 75
  print_batch_step: 25

Architecture: {model_type: tagging, width: 64, hidden: 64}
Loss: {name: CrfLoss}
PostProcess: {name: Viterbi}
Metric: {name: ChunkF1}

Optimizer:
  name: AdamW
  clip_norm_global: 5
  lr: {name: Cosine, learning_rate: 0.01, warmup_ratio: 0.03}

Train:
  dataset:
    name: GeneratedSentences
    transforms: [EncodeTokens, ForgetTokens, EncodeTags]
  loader: {batch_size_per_card: 16, batch_transforms: [Pad], num_workers: 0}

Eval:
  dataset:
    name: GeneratedSentences
    count: 200
    seed: 1
    transforms: [EncodeTokens]
  loader: {batch_size_per_card: 32, batch_transforms: [Pad], num_workers: 0}

WithData:
  Global: {max_steps: 2000, eval_batch_step: 200, print_batch_step: 100}
  Architecture: {dropout: 0.4}
