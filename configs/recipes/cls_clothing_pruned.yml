# Fine-tunes cls_clothing.yml's classifier after pruning:
#   taskkit prune output/cls_clothing --flops 0.3 --out cls_pruned.safetensors
#   taskkit train -c recipes/cls_clothing_pruned.yml --data CLOTHING -o Global.pretrained_model=cls_pruned.safetensors
_base_: cls_resnet.yml
WithData:
  Global: {epoch_num: 5}
  Architecture:
    Backbone: {frozen_stages: 0}  # the first stages lose channels too
  Optimizer:
    lr: {learning_rate: 0.001}
