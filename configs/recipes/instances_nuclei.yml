# Cell nuclei in microscope images:
#   taskkit train -c recipes/instances_nuclei.yml --data nuclei
#   taskkit eval --split test
# The nuclei are about 15 pixels across, so the network sees windows at twice their size.
_base_: instances.yml

WithData:
  Global: {tile: 128, image_size: 256, max_steps: 1200, eval_batch_step: 600}
