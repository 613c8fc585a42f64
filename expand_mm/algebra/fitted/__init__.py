"""The default method: the model stays plain, and each chain lives beside the optimizer. Start at ``rule.py``."""
