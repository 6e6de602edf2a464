# The fitness of GB1's variants, from a folder that holds FLIP's gb1.csv:
#   taskkit train -c recipes/protein_gb1.yml --data FOLDER
#   taskkit eval --split test
_base_: protein_value.yml

WithData:
  Global: {max_steps: 2000, eval_batch_step: 500}
  Train:
    dataset:
      # The variants differ only at residues 39, 40, 41 and 54 of 265.
      transforms: &transforms [{Crop: {start: 36, stop: 56}}, Tokenize, EncodeValue]
    loader: {batch_size_per_card: 64}
  Eval:
    dataset: {transforms: *transforms}
    loader: {batch_size_per_card: 128}
