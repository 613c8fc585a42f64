"""Classifier parts that mmpretrain lacks."""
