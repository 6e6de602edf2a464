"""Running a model: the engines, prediction and scoring."""
