"""The one exception that the plugin raises for bad input."""


class ExpandError(ValueError):
    """A setting, model or file cannot be used. The message names the cause."""
