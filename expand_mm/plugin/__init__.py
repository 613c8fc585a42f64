"""All that the ``expand`` key needs under MMEngine: keys, models, hooks, checkpoints and metrics."""
