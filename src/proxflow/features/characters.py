"""What the tokenizer knows about each Unicode character."""

import sys
import unicodedata
from functools import cache

import numpy as np

from proxflow.arrays import Array
from proxflow.kernels.tokens import BLANK, CAPITAL, LETTER, MARK, UNSPACED

_UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3000, 0x312F),  # Ideographic signs, Hiragana, Katakana, Bopomofo
    (0x31A0, 0x31FF),  # More Bopomofo and Katakana
    (0x3400, 0xA48F),  # Han, Yi
    (0xA980, 0xA9FF),  # Javanese, more Myanmar
    (0xAA60, 0xAADF),  # More Myanmar, Tai Viet
    (0xF900, 0xFAFF),  # Han, for compatibility
    (0xFF66, 0xFF9F),  # Half-width Katakana
    (0x1AFF0, 0x1B16F),  # Historic Kana
    (0x20000, 0x3FFFF),  # Rare Han
)
_JOINERS = [0x200C, 0x200D]
"""They shape the letters within Persian and Indic words."""
_VARIATION_SELECTORS = slice(0xFE00, 0xFE10)
"""Marks that only choose how an emoji or a digit is drawn."""
_TWO_PLANES = 0x20000
"""Beyond them, no character is a capital, a blank or a mark of a word."""


@cache
def ascii_kinds() -> Array:
    """Enough for ASCII documents, and much quicker to make than the whole table."""
    return _kinds(128)


@cache
def character_kinds(any_script: bool) -> Array:
    r"""By code point. Unless `any_script`, words are made of Python's `\w` and nothing else."""
    kinds = _kinds(sys.maxunicode + 1)
    if any_script:
        categories = map(unicodedata.category, map(chr, range(_TWO_PLANES)))
        kinds[[point for point, kind in enumerate(categories) if kind in ("Mn", "Mc")]] = MARK
        kinds[_JOINERS], kinds[_VARIATION_SELECTORS] = MARK, 0
        for first, last in _UNSPACED_BLOCKS:
            block = kinds[first : last + 1]
            block[(block == LETTER) & ~np.strings.isdecimal(_characters(first, last + 1))] = (
                UNSPACED
            )
    return kinds


def _kinds(count: int) -> Array:
    characters = _characters(0, count)
    kinds = np.strings.isalnum(characters) * np.uint8(LETTER)
    kinds[ord("_")] = LETTER
    kinds[np.flatnonzero(np.strings.isspace(characters[:_TWO_PLANES]))] = BLANK
    beyond_ascii = characters[128:_TWO_PLANES]
    kinds[128 + np.flatnonzero(np.strings.istitle(beyond_ascii))] |= CAPITAL
    return kinds


def _characters(start: int, stop: int) -> Array:
    return np.arange(start, stop, dtype=np.uint32).view("U1")
