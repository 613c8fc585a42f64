"""Experiments on the method: comparisons, the sweep over stock models, and the analyses of the paper."""
