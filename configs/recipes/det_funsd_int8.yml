# Quantisation-aware tuning of the run that det_funsd.yml makes:
#   taskkit train -c recipes/det_funsd_int8.yml --data FUNSD
#   taskkit export output/det_funsd_int8 --out det_int8
_base_: det_funsd.yml
Global: {pretrained_model: output/det_funsd, max_steps: 400, eval_batch_step: 200}
Optimizer: {lr: {learning_rate: 0.0002}}
Quantization: {ranges: moving_average}
