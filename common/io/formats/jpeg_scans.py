"""Omitting the scans of a progressive JPEG that a reduced decoding cannot show (ITU-T T.81, G.1).

A refinement scan adds one bit to each coefficient. In a file of high quality those scans take over
half of the decoding time, and change a reduced image by about half a gray level.
"""

import re

MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # neither a stuffed byte nor a restart
START_OF_SCAN, END_OF_IMAGE = 0xDA, 0xD9
LOWEST_AC_INDICES = (1, 8, 9)  # in a quantization table: the coefficients of a 2 x 2 px block


def omit_refinement_scans(data: bytes, tables: list[list[int]], scale: int) -> bytes:
    """Return `data` without the AC refinements of steps that are negligible at 1 / `scale`.

    `tables` are the quantization tables. A coefficient's step of s changes a pixel by s / 8, and
    the number of coefficients that reach a reduced image falls with the square of `scale`.
    """
    step = max(table[index] for table in tables for index in LOWEST_AC_INDICES)
    if 2 * step > scale:
        return data
    parts, start = [], 0
    marker = MARKER.search(data, 2)
    while marker and marker[0][1] != END_OF_IMAGE:
        header_end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        next_marker = MARKER.search(data, header_end)
        if next_marker and marker[0][1] == START_OF_SCAN:
            first_index, _, approximation = data[header_end - 3 : header_end]
            previous_bit = approximation >> 4
            if first_index and previous_bit and step << previous_bit <= scale:
                parts.append(data[start : marker.start()])
                start = next_marker.start()
        marker = next_marker
    return b"".join([*parts, data[start:]])
