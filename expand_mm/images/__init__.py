"""Reading, scaling, tiling and drawing images and masks, with no torch and no OpenMMLab."""
