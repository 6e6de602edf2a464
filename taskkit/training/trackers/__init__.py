"""Callbacks that send a run's curves to VisualDL, TensorBoard, MLflow or Weights & Biases."""
