"""Tools that study a training run."""
