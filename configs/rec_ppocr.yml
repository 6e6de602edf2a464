# PP-OCRv6's text recogniser. With --data it fine-tunes the published small model on your text.
# Alone it downloads nothing, and trains the tiny network from scratch on generated words.
Global:
  max_steps: 1500
  eval_batch_step: 500
  print_batch_step: 50
  character_dict_path: auto
  max_text_length: 12

Architecture:
  model_type: rec
  algorithm: SVTR_LCNet
  Backbone: {name: PPLCNetV4, model_size: tiny}
  Head:
    name: MultiHead
    head_list:
      - CTCHead: {Neck: {name: reshape}, Head: {mid_channels: 80, use_guide: true}}

Loss: {name: CTCLoss}

Optimizer:
  name: AdamW
  beta2: 0.99
  weight_decay: 0.05
  clip_norm_global: 20
  lr: {name: Cosine, learning_rate: 0.003, warmup_ratio: 0.05}

PostProcess: {name: CTCLabelDecode}

Metric: {name: RecMetric, main_indicator: acc}

Train:
  dataset:
    name: SyntheticText
    degrade: 0.3
    transforms:
      - DecodeImage: {img_mode: BGR}
      - CTCLabelEncode:
      - RecResizeImg: &size {image_shape: [3, 32, 128]}
      - KeepKeys: &keys {keep_keys: [image, label, length]}
  loader: {batch_size_per_card: 16, shuffle: true}

Eval:
  dataset:
    name: SyntheticText
    degrade: 0.3
    count: 500
    transforms:
      - DecodeImage: {img_mode: BGR}
      - CTCLabelEncode:
      - RecResizeImg: *size
      - KeepKeys: *keys
  loader: {batch_size_per_card: 64}

WithData:
  Global:
    pretrained_model: PP-OCRv6_small_rec
    max_steps: 1000
    eval_batch_step: 500
    max_text_length: 150
  Architecture:
    Backbone: {model_size: small}
    Head:
      head_list:
        - CTCHead: {Neck: {name: lightsvtr, dims: 120, depth: 2, mlp_ratio: 2.0}}
  Optimizer:
    weight_decay: 0.0
    clip_norm_global: 5
    lr: {learning_rate: 0.00007}
    lr_scale: {head.ctc_encoder: 2}
    freeze: [backbone.conv1, backbone.blocks2, backbone.blocks3]
  Averaging: {name: EMA, decay: 0.99}
  Train:
    dataset:
      # Generated lines keep the model reading spaces and accents, which your data may lack.
      mix:
        - name: SyntheticText
          max_words: 3
          characters:
            - abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.,:-/()$%&#?
            - àáâãäåçèéêëíîïñòóôõöøùúûüßœÄÉÖÜ
      mix_share: 0.08
      transforms:
        - DecodeImage: {img_mode: BGR}
        - JitterBox: {shift: 0.12, shear: 0.05, stretch: 0.1, gamma: 0.2}
        - CTCLabelEncode:
        # Each image keeps its own width, up to this one, so short words cost little.
        - RecResizeImg: &own {image_shape: [3, 48, 1536], margin: 16}
        - KeepKeys: *keys
    loader: {split_by_shape: [image]}
  Eval:
    dataset:
      transforms:
        - DecodeImage: {img_mode: BGR}
        - CTCLabelEncode:
        - RecResizeImg: *own
        - KeepKeys: *keys
    loader: {batch_size_per_card: 128}
