"""Using a trained model: opening it, predicting and scoring."""
