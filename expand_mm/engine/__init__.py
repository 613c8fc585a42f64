"""The MMEngine side: config keys, the Runner, hooks and model builders."""
