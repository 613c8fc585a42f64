"""Building, initialising and loading whole models."""
