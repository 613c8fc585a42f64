"""Running a trained model on images. Only ``checkpoint_predictor`` needs OpenMMLab."""
