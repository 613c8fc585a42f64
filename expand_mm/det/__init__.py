"""Detection parts. Only `metric` imports mmdet, and only when a config asks for it."""
