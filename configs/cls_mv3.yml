# Tells whether a word or line is upside down, for `taskkit ocr --cls`.
# Alone it trains on generated text; with --data, on your own upright words or pages.
Global:
  max_steps: 1200
  eval_batch_step: 400
  print_batch_step: 100
  label_list: ['0', '180']

Architecture:
  model_type: cls
  Backbone: {name: MobileNetV3, model_name: small, scale: 0.35}
  Head: {name: ClsHead}

Loss: {name: ClsLoss}

Optimizer:
  name: AdamW
  lr: {name: Cosine, learning_rate: 0.005, warmup_ratio: 0.05}

PostProcess: {name: ClsPostProcess}

Metric: {name: ClsMetric, main_indicator: acc}

Train:
  dataset:
    name: RotatedText
    text: {name: SyntheticText, colour: false, degrade: 0.3, max_words: 2}
    transforms: &transforms
      - DecodeImage: {img_mode: BGR}
      - ClsLabelEncode:
      - ClsResizeImg: {image_shape: [3, 32, 96]}
      - KeepKeys: {keep_keys: [image, label]}
  loader: {batch_size_per_card: 24, shuffle: true}

Eval:
  dataset:
    name: RotatedText
    text: {name: SyntheticText, colour: false, degrade: 0.3, max_words: 2, count: 250}
    transforms: *transforms
  loader: {batch_size_per_card: 64}
