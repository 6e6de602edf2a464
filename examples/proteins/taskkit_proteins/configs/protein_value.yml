# A number for each sequence, such as its fitness, with residual convolutions.
_base_: protein_structure.yml

Architecture:
  Head: {name: SequenceValue}

Train:
  dataset:
    transforms: [Tokenize, EncodeValue]

Eval:
  dataset:
    transforms: [Tokenize, EncodeValue]
