"""The `expand-mm` commands. Each module has `add_arguments(parser)` and `run(args)`."""
