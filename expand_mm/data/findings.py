"""What is wrong with a data set, gathered by kind so that one message can name it all."""

from __future__ import annotations

import collections

from ..support.errors import ExpandError

NAMED = 5
# More unusable boxes than both of these point to a misread format, and not to a few slips.
FEW_BOXES = 5
FEW_BOXES_SHARE = 0.05


class Findings:
    """Faults would make a result wrong, and notes would not."""

    def __init__(self) -> None:
        self.faults: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
        self.notes: dict[str, list[str]] = collections.defaultdict(list)

    def fault(self, place: object, cause: str, remedy: str) -> None:
        self.faults[cause, remedy].append(str(place))

    def note(self, place: object, what: str) -> None:
        self.notes[what].append(str(place))

    def remark(self, what: str) -> None:
        """A note on the data as a whole."""
        self.notes.setdefault(what, [])

    def unusable_boxes(self, places: list[str], total: int) -> None:
        for place in places:
            if len(places) == total or len(places) > max(FEW_BOXES, FEW_BOXES_SHARE * total):
                self.fault(
                    place, 'too many boxes have no area inside their image', 'Give boxes in pixels of that image'
                )
            else:
                self.note(place, 'boxes with no area inside their image are left out')

    def remarks(self) -> list[str]:
        return [f'{what}: {_listed(places)}' if places else what for what, places in self.notes.items()]

    def raise_faults(self) -> None:
        if self.faults:
            lines = [f'{cause}: {_listed(places)}. {remedy}.' for (cause, remedy), places in self.faults.items()]
            if len(lines) > 2 * NAMED:
                lines[2 * NAMED :] = [f'And {len(lines) - 2 * NAMED} more kinds of fault.']
            raise ExpandError('\n'.join(lines))


def _listed(places: list[str]) -> str:
    names = list(dict.fromkeys(places))
    if len(names) > NAMED:
        names[NAMED:] = ['...']
    if len(places) == 1:
        return names[0]
    return f'{len(places)} in all, in {", ".join(names)}'
