"""One reader for each label format. A reader knows its format and nothing else."""
