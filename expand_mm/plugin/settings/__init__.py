"""The plugin's keys in an MMEngine config, and a config as data and as text."""
