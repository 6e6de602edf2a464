"""Using a trained model: opening it, predicting, scoring and exporting."""
