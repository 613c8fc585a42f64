"""From a folder as its owner keeps it to validated samples, their classes and their split."""
