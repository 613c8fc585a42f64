"""Expanding and merging layers. This package imports torch alone."""
