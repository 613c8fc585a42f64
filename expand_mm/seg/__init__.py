"""Segmentation parts. They import mmseg, and only when a config asks for them."""
