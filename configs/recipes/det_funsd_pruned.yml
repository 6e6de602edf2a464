# Fine-tunes det_funsd.yml's detector after pruning:
#   taskkit prune output/det_funsd --flops 0.3 --out det_pruned.safetensors
#   taskkit train -c recipes/det_funsd_pruned.yml --data FUNSD -o Global.pretrained_model=det_pruned.safetensors
_base_: det_db.yml
Optimizer:
  lr: {learning_rate: 0.002}
WithData:
  Global: {max_steps: 1000, eval_batch_step: 250}
