"""Predictions for people to look at: what ``predict`` and ``report`` write."""
