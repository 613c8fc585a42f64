"""Reading, writing and merging checkpoints."""
