# Masked language modelling with a transformer. Its encoder can start any other head's run.
_base_: protein_structure.yml

Architecture:
  Encoder: {name: Transformer}
  Head: {name: MaskedResidues}

Train:
  dataset:
    transforms: [{RandomCrop: {size: 128}}, Tokenize, MaskResidues]

Eval:
  dataset:
    transforms: [Tokenize, MaskResidues]
