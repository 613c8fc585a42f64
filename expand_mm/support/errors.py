"""The one exception that the plugin raises for bad input, and one-line messages for a machine's limits."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Iterable

_NO_MEMORY = re.compile(r"can't allocate memory|not enough memory|out of memory|std::bad_alloc", re.IGNORECASE)


class ExpandError(ValueError):
    """A setting, model or file cannot be used. The message names the cause."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocator for the CPU has no error class of its own, so only its words tell."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error))))


def machine_fault(error: BaseException | None) -> str | None:
    """What the disk or the memory refused, if that caused ``error``. Libraries often bury it under their own."""
    while error is not None:
        if is_out_of_memory(error):
            lines = str(error).strip().splitlines()
            return f'out of memory: {lines[0] if lines else "an allocation failed"}'
        if isinstance(error, OSError) and error.strerror:
            return f'{error.filename}: {error.strerror}' if error.filename else error.strerror
        error = error.__cause__
    return None


def advice(*words: object) -> str:
    """Flags as a message offers them, ready to be pasted into a shell."""
    return f'`{shlex.join(map(str, words))}`'


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f'Did you mean {close[0]!r}?' if close else f'Choose from: {", ".join(choices[:20])}.'
