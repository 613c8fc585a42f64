"""From a checkpoint to a model in use: predictors, their scores, and ONNX files."""
