"""CRNN (Shi et al., 2015): columns of features, a bidirectional LSTM and CTC."""
