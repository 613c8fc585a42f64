"""The one exception that the plugin raises for bad input, and one-line messages for a machine's limits."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable

_NO_MEMORY = re.compile(r"can't allocate memory|not enough memory|out of memory|std::bad_alloc", re.IGNORECASE)


class ExpandError(ValueError):
    """A setting, model or file cannot be used. The message names the cause."""


def machine_fault(error: BaseException | None) -> str | None:
    """What the disk or the memory refused, if that caused ``error``. Libraries often bury it under their own."""
    while error is not None:
        if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))):
            return f'out of memory: {str(error).strip().partition(chr(10))[0] or "an allocation failed"}'
        if isinstance(error, OSError) and error.strerror:
            return f'{error.filename}: {error.strerror}' if error.filename else error.strerror
        # torch's writer fails once more while it closes the file. Any other earlier error may have been handled.
        error = error.__cause__ or (error.__context__ if 'inline_container' in str(error) else None)
    return None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f'Did you mean {close[0]!r}?' if close else f'Choose from: {", ".join(choices[:20])}.'
