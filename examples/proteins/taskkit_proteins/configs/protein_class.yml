# A class for each sequence, such as its family, with an LSTM.
_base_: protein_structure.yml

Architecture:
  Encoder: {name: LSTM}
  Head: {name: SequenceClass}

Train:
  dataset:
    transforms: [Tokenize, EncodeClass]
