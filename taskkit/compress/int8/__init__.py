"""Int8: rounding simulated on the layers, and written into an ONNX graph."""
