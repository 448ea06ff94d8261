import re

import pytest

from codemode_harness.runtime.calling.native import cut_to_limit
from codemode_sandbox._block import BoundedText

ROWS = "\n".join(f"row {n} é" for n in range(3000)) + "\ntotal: 7"
MARKER = re.compile(r"\n\[Cut: (\d+) of (\d+) bytes are not shown\. .*\]\n")


def test_a_text_within_the_limit_is_whole():
    assert cut_to_limit(ROWS, len(ROWS.encode())) == (ROWS, 0)


@pytest.mark.parametrize("sandbox_keeps", [10**6, 5000, 1000, 500])
def test_a_cut_keeps_the_start_and_the_true_end_and_counts_the_rest(sandbox_keeps):
    printed = BoundedText(sandbox_keeps)
    for line in ROWS.splitlines(keepends=True):
        printed.add(line)
    text, cut = cut_to_limit(printed.text, 1000, dropped=printed.dropped)
    start, said_cut, said_total, end = MARKER.split(text)
    assert ROWS.startswith(start) and ROWS.endswith(end) and end.endswith("total: 7")
    assert len(start) > 3 * len(end) and len((start + end).encode()) <= 1000
    assert int(said_total) == len(ROWS.encode())
    assert int(said_cut) == cut == int(said_total) - len((start + end).encode())
