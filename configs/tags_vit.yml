# Any number of tags for each image, from a linear layer on a frozen vision transformer.
# With --data it takes DINOv2's weights. Alone it trains a tiny transformer on generated shapes.
_base_: cls_vit.yml

Global:
  max_steps: 300
  eval_batch_step: 150

Architecture:
  model_type: tags
  Head: {name: TagHead}

Loss: {name: TagLoss}

PostProcess: {name: TagPostProcess}

Metric: {name: TagMetric, main_indicator: map}

Train:
  dataset:
    transforms:
      - DecodeImage: {img_mode: RGB}
      - TagLabelEncode:
      - RandomResizedCrop: {min_area: 0.85} # a smaller window would often lose what is tagged
      - RandomFlip: {prob: 0.5}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, label]}

Eval:
  dataset:
    transforms:
      - DecodeImage: {img_mode: RGB}
      - TagLabelEncode:
      - ResizeImage:
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys: {keep_keys: [image, label]}

WithData:
  Global:
    epoch_num: 20
    min_steps: 500
    eval_batch_epoch: 10
  Architecture:
    Head: {dropout: 0.3}
  Train:
    dataset:
      transforms: # the cache keeps one view of each image, so let that be all of it
        - DecodeImage: {img_mode: RGB}
        - TagLabelEncode:
        - ResizeImage:
        - NormalizeImage: {order: hwc}
        - ToCHWImage:
        - KeepKeys: {keep_keys: [image, label]}
