"""Whether a mirrored image still has its labels."""

from __future__ import annotations

from collections.abc import Sequence

from ..formats.words import words_in

SIDES = {
    *('left', 'right', 'lh', 'rh', 'lhs', 'rhs', 'east', 'west', 'clockwise', 'anticlockwise', 'counterclockwise'),
    *('links', 'rechts', 'gauche', 'droite', 'izquierda', 'derecha', 'sinistra', 'destra', 'esquerda', 'direita'),
}
SIDE_SIGNS = '左右←→'
# This many names of one letter or digit are characters, which read otherwise in a mirror.
FEWEST_CHARACTERS = 3


def handed_classes(classes: Sequence[str]) -> list[str]:
    """The classes whose names say that a mirror changes them."""
    characters = [name for name in classes if len(name) == 1 and name.isascii() and name.isalnum()]
    if len(characters) >= FEWEST_CHARACTERS:
        return characters
    return [name for name in classes if _names_a_side(name, classes)]


def _names_a_side(name: str, classes: Sequence[str]) -> bool:
    words = words_in(name)
    if SIDES.intersection(words) or any(sign in name for sign in SIDE_SIGNS):
        return True
    # `turnleft` beside `turnright`, or `kidney_L` beside `kidney_R`. By itself, `bright` names no side.
    mirrored = tuple('r' if word == 'l' else word.replace('left', 'right') for word in words)
    return mirrored != words and mirrored in map(words_in, classes)
