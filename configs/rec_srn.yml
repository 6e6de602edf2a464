# A small SRN word recogniser. Alone it trains on generated words; with --data, on your own.
# `algorithm: SRN` averages the weights; the log also shows the raw_ scores of the unaveraged ones.
Global:
  max_steps: 2500
  eval_batch_step: 500
  print_batch_step: 50
  character_dict_path: auto
  max_text_length: 10
  num_heads: 4

Architecture:
  model_type: rec
  algorithm: SRN
  in_channels: 1
  Backbone:
    name: PlainNet
    height: 24
    layers: [[16, 2, 2], [32, 1, 1], [64, 2, 2], [64, 2, 1]]
  # An LSTM stands in for the visual transformer layers, which need far longer to train.
  Neck: {name: SequenceEncoder, encoder_type: rnn, hidden_size: 48, num_layers: 1}
  Head:
    name: SRNHead
    hidden_dims: 64
    num_encoder_TUs: 0
    num_decoder_TUs: 1
    dropout: 0
    max_positions: 64
    scale_features: false
    pitch: 3

Loss: {name: SRNLoss}

Optimizer:
  name: AdamW
  beta2: 0.99
  weight_decay: 0.05
  clip_norm_global: 50
  lr: {name: Cosine, learning_rate: 0.006, warmup_ratio: 0.03}

PostProcess: {name: SRNLabelDecode}

Metric: {name: RecMetric, main_indicator: acc}

Train:
  dataset:
    name: SyntheticText
    colour: false
    degrade: 0.3
    transforms:
      - DecodeImage: {img_mode: BGR}
      - SRNLabelEncode:
      # SRN reads at most max_text_length characters, so wide images gain nothing from more room.
      - RecResizeImg: &size {image_shape: [1, 24, 96], max_squeeze: null}
      - KeepKeys: &keys {keep_keys: [image, label]}
  loader: {batch_size_per_card: 24, shuffle: true}

Eval:
  dataset:
    name: SyntheticText
    colour: false
    degrade: 0.3
    count: 1000
    transforms:
      - DecodeImage: {img_mode: BGR}
      - SRNLabelEncode:
      - RecResizeImg: *size
      - KeepKeys: *keys
  loader: {batch_size_per_card: 64}

WithData:
  Global:
    max_steps: 10000
    eval_batch_step: 1000
    print_batch_step: 100
    max_text_length: 25
  Train:
    dataset:
      transforms:
        - DecodeImage: {img_mode: BGR}
        - JitterBox:
        - SRNLabelEncode:
        - RecResizeImg: &wider {image_shape: [1, 24, 128], max_squeeze: null}
        - KeepKeys: *keys
  Eval:
    dataset:
      transforms:
        - DecodeImage: {img_mode: BGR}
        - SRNLabelEncode:
        - RecResizeImg: *wider
        - KeepKeys: *keys
