"""The published method, ``init='paper'``, and ``act_cfg``: factors replace each weight, and all train."""
