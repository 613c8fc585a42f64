"""Checking the expansion on the models that mmdet and mmseg ship."""
