# A small CRNN text recogniser. Alone it trains on generated text; with --data, on your own.
Global:
  max_steps: 2500
  eval_batch_step: 500
  print_batch_step: 50
  character_dict_path: auto
  max_text_length: 12

Architecture:
  model_type: rec
  algorithm: CRNN
  in_channels: 1
  Backbone:
    name: PlainNet
    height: 24
    layers: [[16, 2, 2], [32, 1, 1], [64, 2, 2], [64, 2, 1]]
  Neck: {name: SequenceEncoder, encoder_type: rnn, hidden_size: 64, num_layers: 1}
  Head: {name: CTCHead}

Loss: {name: CTCLoss}

Optimizer:
  name: AdamW
  beta2: 0.99
  weight_decay: 0.05
  clip_norm_global: 20
  lr: {name: Cosine, learning_rate: 0.008, warmup_ratio: 0.03}

PostProcess: {name: CTCLabelDecode}

Metric: {name: RecMetric, main_indicator: acc}

Train:
  dataset:
    name: SyntheticText
    colour: false
    degrade: 0.3
    max_words: 2
    transforms:
      - DecodeImage: {img_mode: BGR}
      - CTCLabelEncode:
      - RecResizeImg: &size {image_shape: [1, 24, 112], max_squeeze: 2}
      - KeepKeys: &keys {keep_keys: [image, label, length]}
  loader: {batch_size_per_card: 24, shuffle: true}

Eval:
  dataset:
    name: SyntheticText
    colour: false
    degrade: 0.3
    count: 1000
    max_words: 2
    transforms:
      - DecodeImage: {img_mode: BGR}
      - CTCLabelEncode:
      - RecResizeImg: *size
      - KeepKeys: *keys
  loader: {batch_size_per_card: 64}

WithData:
  Global:
    max_steps: 8000
    eval_batch_step: 1000
    print_batch_step: 100
    max_text_length: 150
    fit_width: true
  Architecture:
    Backbone:
      layers: [[24, 2, 2], [32, 1, 1], [64, 2, 2], [64, 1, 1], [96, 2, 1]]
    Neck: {hidden_size: 96}
  Optimizer:
    weight_decay: 0.1
    lr: {learning_rate: 0.005}
  Train:
    dataset:
      transforms:
        - DecodeImage: {img_mode: BGR}
        - JitterBox:
        - CTCLabelEncode:
        - RecResizeImg: &fitted {image_shape: [1, 24, null], max_squeeze: 2}
        - KeepKeys: *keys
    loader: {batch_size_per_card: 32}
  Eval:
    dataset:
      transforms:
        - DecodeImage: {img_mode: BGR}
        - CTCLabelEncode:
        - RecResizeImg: *fitted
        - KeepKeys: *keys
