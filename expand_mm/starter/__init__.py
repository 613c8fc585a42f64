"""From a folder of labelled images to a config."""
