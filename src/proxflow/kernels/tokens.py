"""Find the tokens of UTF-8 documents, as spans of a lower-case copy.

Indices are unsigned in the inner loops, which spares numba's test for negative ones.
"""

from typing import Any

import numpy as np

from proxflow.arrays import Array, Ints, Mask
from proxflow.kernels.jit import inlined, kernel

LETTER, MARK, UNSPACED, BLANK, CAPITAL = 1, 2, 4, 8, 16
"""The bits of `kinds`, a table by code point. `UNSPACED` is a letter of a script that is written
without spaces, `BLANK` is white space, and `CAPITAL` is whatever has a lower case."""

_SPACE = 32
_u64 = np.uint64


@inlined
def _character_bytes(lead: int) -> int:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


@inlined
def _character(text: Array, at: int, kinds: Array) -> tuple[int, int]:
    """The kind of the character that starts at `at`, and where it stops."""
    lead: Any = np.int64(text[_u64(at)])
    if lead < 0xC0:
        return kinds[_u64(lead)], at + 1
    if lead >> 4 == 0xE and at + 3 <= len(text):  # Most of Asia's scripts, without a loop.
        low = (text[_u64(at + 1)] & 0x3F) << 6 | text[_u64(at + 2)] & 0x3F
        return kinds[_u64((lead & 0xF) << 12 | low)], at + 3
    stop = min(at + _character_bytes(lead), len(text))
    point = lead & 0x7F >> stop - at
    for i in range(at + 1, stop):
        point = point << 6 | text[_u64(i)] & 0x3F
    return kinds[_u64(min(point, len(kinds) - 1))], stop


@inlined
def _is_ascii(text: Array) -> bool:
    bits = np.uint8(0)
    for i in range(len(text)):
        bits = np.uint8(bits | text[i])
    return bool(bits < 0x80)


@inlined
def _is_caseless(text: Array) -> bool:
    """Whether it keeps to ASCII, U+0800 to U+0FFF (India, Thailand) and U+3000 to U+9FFF (China,
    Japan). First bytes tell that without decoding."""
    others = False
    for i in range(len(text)):
        others |= (text[i] >= 0xC0) & (text[i] != 0xE0) & (np.uint8(text[i] - 0xE3) > 6)
    return not others


@kernel
def find_capitals(data: Array, starts: Ints, stops: Ints, kinds: Array, found: Mask) -> None:
    """Note which documents have a capital beyond ASCII."""
    for row in range(len(starts)):
        source = data[starts[row] : stops[row]]
        seen, at = 0, len(source) if _is_caseless(source) else 0
        while at < len(source):
            kind, at = _character(source, at, kinds)
            seen |= kind
        found[row] = seen & CAPITAL


@inlined
def _lower(byte: np.uint8) -> np.uint8:
    return np.uint8(byte | (np.uint8(byte - 65) < 26) << 5)


@inlined
def _is_ascii_letter(lower: np.uint8) -> bool:
    return bool((np.uint8(lower - 97) < 26) | (np.uint8(lower - 48) < 10) | (lower == 95))


@inlined
def _copy_words(source: Array, copy: Array, kinds: Array) -> bool:
    """Copy in lower case with zeros between words, and say whether any letter is unspaced."""
    for i in range(len(source)):
        byte = _lower(source[i])
        copy[i] = byte if (byte >= 0x80) | _is_ascii_letter(byte) else 0
    seen, at = 0, len(source) if _is_ascii(source) else 0
    while at < len(copy):
        if copy[_u64(at)] < 0x80:
            at += 1
            continue
        kind, stop = _character(copy, at, kinds)
        seen |= kind
        follows_letter = at > 0 and copy[_u64(at - 1)] != 0
        if not kind & (LETTER | UNSPACED | MARK * follows_letter):
            for i in range(at, stop):
                copy[_u64(i)] = 0
        at = stop
    return bool(seen & UNSPACED)


@inlined
def _spaced_words(copy: Array, origin: int, edges: Ints, starts: Ints, stops: Ints, k: int) -> int:
    """Add each run of two or more characters as span `k` and on, and return the next `k`."""
    # Noting every change between word and gap without a branch is what makes this fast.
    changes = _u64(0)
    inside = False
    for i in range(len(copy)):
        edges[changes] = i
        changes += _u64((copy[i] != 0) != inside)
        inside = copy[i] != 0
    edges[changes] = len(copy)
    changes += _u64(inside)
    for word in range(np.int64(changes) // 2):
        start, stop = edges[2 * word], edges[2 * word + 1]
        starts[_u64(k)], stops[_u64(k)] = origin + start, origin + stop
        k += stop - start > _character_bytes(copy[_u64(start)])
    return k


@inlined
def _mixed_words(copy: Array, origin: int, kinds: Array, starts: Ints, stops: Ints, k: int) -> int:
    """As `_spaced_words`, but each unspaced letter, with its marks, is a word by itself."""
    start = at = 0
    current = 0  # The kind of the word that began at `start`, or 0 between words.
    while at <= len(copy):
        kind, stop = _character(copy, at, kinds) if at < len(copy) else (0, at + 1)
        if not kind & (MARK | current & LETTER):
            starts[_u64(k)], stops[_u64(k)] = origin + start, origin + at
            if current & LETTER:
                k += at - start > _character_bytes(copy[_u64(start)])
            else:
                k += current != 0
            start, current = at, kind
        at = stop
    return k


@inlined
def _pairs(text: Array, kinds: Array, starts: Ints, stops: Ints, first: int, last: int) -> int:
    """Add the pairs of unspaced letters that touch, from among spans `first` to `last`."""
    k, end = last, -1
    for word in range(_u64(first), _u64(last)):
        unspaced = _character(text, starts[word], kinds)[0] & UNSPACED
        if unspaced and starts[word] == end:
            starts[_u64(k)], stops[_u64(k)] = starts[word - _u64(1)], stops[word]
            k += 1
        end = stops[word] if unspaced else -1
    return k


@inlined
def _word_runs(text: Array, longest: int, starts: Ints, stops: Ints, first: int, last: int) -> int:
    """Add the runs of 2 to `longest` words. Each gap shrinks to a space, so that they are spans."""
    previous_stop = stops[first]
    for word in range(first + 1, last):
        end = stops[word - 1]
        if starts[word] > previous_stop:
            text[end] = _SPACE
            end += 1
        start, previous_stop = end, stops[word]
        for i in range(_u64(starts[word]), _u64(stops[word])):
            text[_u64(end)] = text[i]
            end += 1
        starts[word], stops[word] = start, end
    k = last
    for further in range(1, longest):
        for word in range(first, last - further):
            starts[k], stops[k] = starts[word], stops[word + further]
            k += 1
    return k


@inlined
def _copy_characters(source: Array, copy: Array, kinds: Array, edges: Ints) -> int:
    """Copy in lower case with one space for a run of blanks. Note where each character starts and
    the last one stops, and return their number."""
    count = at = end = 0
    was_blank = False
    while at < len(source):
        kind, stop = _character(source, at, kinds)
        blank = kind & BLANK != 0
        edges[_u64(count)] = end
        copy[_u64(end)] = _SPACE if blank else _lower(source[_u64(at)])
        for i in range(1, stop - at):
            copy[_u64(end + i)] = source[_u64(at + i)]
        count += not (blank and was_blank)
        end += (not was_blank) if blank else stop - at
        was_blank, at = blank, stop
    edges[_u64(count)] = end
    return count


@kernel
def find_tokens(
    data: Array,
    document_starts: Ints,
    document_stops: Ints,
    kinds: Array,
    ngrams: int,
    shortest_run: int,
    longest_run: int,
    text: Array,
    edges: Ints,
    starts: Ints,
    stops: Ints,
    row_starts: Ints,
) -> None:
    """Copy documents to `text`, and note the `starts` and `stops` of their tokens there.

    The tokens are runs of up to `ngrams` words, and runs of characters unless `longest_run` is 0.
    Those take a second copy. `edges` is scratch space, longer than any document.
    """
    written = k = 0
    for row in range(len(document_starts)):
        source = data[document_starts[row] : document_stops[row]]
        copy, first = text[written : written + len(source)], k
        if _copy_words(source, copy, kinds):
            k = _mixed_words(copy, written, kinds, starts, stops, k)
            if ngrams == 1:
                k = _pairs(text, kinds, starts, stops, first, k)
        else:
            k = _spaced_words(copy, written, edges, starts, stops, k)
        if ngrams > 1:
            k = _word_runs(text, ngrams, starts, stops, first, k)
        written += len(source)

        if longest_run:
            characters = _copy_characters(source, text[written:], kinds, edges)
            for length in range(shortest_run, min(longest_run, characters) + 1):
                for i in range(characters - length + 1):
                    starts[_u64(k + i)] = written + edges[i]
                    stops[_u64(k + i)] = written + edges[_u64(i + length)]
                k += characters - length + 1
            written += len(source)
        row_starts[row + 1] = k
