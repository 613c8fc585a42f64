"""Scoring any predictor on labelled images, with the details that a report shows."""
