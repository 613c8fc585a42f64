"""Timings. Run them as modules from the checkout's root, on a machine that is otherwise idle."""
