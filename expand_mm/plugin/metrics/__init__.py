"""Recall, precision and per-class scores beside the stock metrics."""
