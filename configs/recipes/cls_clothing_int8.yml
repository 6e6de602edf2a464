# Quantisation-aware tuning of the run that cls_clothing.yml makes:
#   taskkit train -c recipes/cls_clothing_int8.yml --data CLOTHING
#   taskkit export output/cls_clothing_int8 --out cls_int8
_base_: cls_clothing.yml
Global: {pretrained_model: output/cls_clothing, epoch_num: 3}
Optimizer: {lr: {learning_rate: 0.0002}}
Quantization: {ranges: moving_average}
