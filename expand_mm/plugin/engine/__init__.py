"""The Runner: where the plugin enters it, its hooks, and its work directory."""
