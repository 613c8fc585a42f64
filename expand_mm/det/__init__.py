"""Detector parts that mmdet lacks. Stored configs may name these modules, so they do not move."""
