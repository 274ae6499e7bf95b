"""LIBSVM text split into labels, indices and values. Numbers stay text, for Arrow to convert."""

from proxflow.arrays import Array, Ints
from proxflow.kernels.jit import kernel

LINE, LABEL_END, QUERY, ENTRY_END = range(4)
"""The columns of `rows`."""
FINE, MALFORMED, INDEX_TOO_LARGE = range(3)

_NEWLINE, _RETURN, _SPACE, _HASH, _COLON, _ZERO, _NINE, _Q, _I, _D = b"\n\r #:09qid"


@kernel
def split_libsvm(
    text: Array,
    max_index: int,
    rows: Ints,
    labels: Array,
    columns: Ints,
    value_ends: Ints,
    values: Array,
) -> tuple[int, int, int]:
    """Returns the count of rows, a status, and the position at which it stopped.

    `text` ends with a line feed. Row r is described by `rows[r + 1]`, and the value of entry k
    ends at `value_ends[k + 1]`; both start with zeros. Labels and values are copied end to end.
    """
    at = line = row = entry = label_end = value_end = 0
    query, started = -1, False
    while at < len(text):
        byte = text[at]
        if byte in (_NEWLINE, _RETURN):
            if started:
                row += 1
                rows[row, LINE], rows[row, LABEL_END] = line, label_end
                rows[row, QUERY], rows[row, ENTRY_END] = query, entry
            line += byte == _NEWLINE or text[at + 1] != _NEWLINE
            query, started = -1, False
            at += 1
        elif byte <= _SPACE:
            at += 1
        elif byte == _HASH:
            while text[at] != _NEWLINE and text[at] != _RETURN:
                at += 1
        else:
            token = at
            is_query = (
                byte == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON
            )
            at += 4 * is_query
            digits, index = at, 0
            while _ZERO <= text[at] <= _NINE:
                index = min(index, 10**17) * 10 + (text[at] - _ZERO)
                at += 1
            if is_query:
                if at == digits or at - digits > 17 or (text[at] > _SPACE and text[at] != _HASH):
                    return row, MALFORMED, token
                query = index
            elif text[at] == _COLON and at > digits:
                if index > max_index:
                    return row, INDEX_TOO_LARGE, token
                at += 1
                while text[at] > _SPACE and text[at] != _HASH:
                    values[value_end] = text[at]
                    value_end += 1
                    at += 1
                columns[entry] = index
                entry += 1
                value_ends[entry] = value_end
            elif started:
                return row, MALFORMED, token
            else:
                at = token
                while text[at] > _SPACE and text[at] != _HASH:
                    labels[label_end] = text[at]
                    label_end += 1
                    at += 1
            started = True
    return row, FINE, at
