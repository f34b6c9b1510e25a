import difflib

import pytest

from buzznode.chat.diffs import cut_at_hunk


def file_diff(name, *, git):
    old = [f"-- line {number}\n" for number in range(30)]
    new = [line if number % 10 else "++ changed\n" for number, line in enumerate(old)]
    header = f"diff --git a/{name} b/{name}\nindex 1234567..89abcde 100644\n" * git
    return (
        header + "".join(difflib.unified_diff(old, new, name, name, n=1)) + "\\ No newline at end of file\n"
    )


@pytest.mark.parametrize("git", [True, False])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_limit_cuts_after_the_last_whole_hunk(git, newline):
    files = [file_diff(name, git=git).replace("\n", newline).encode() for name in "ab"]
    patch, ends, start = b"".join(files), [], 0
    for file in files:
        hunks = [at + 1 for at in range(len(file)) if file.startswith(b"\n@@", at)]
        ends += [start + at for at in (*hunks[1:], len(file))]
        start += len(file)
    for limit in range(ends[0], len(patch) + 2):
        assert cut_at_hunk(patch, limit) == patch[: max(end for end in ends if end <= limit)]


def test_a_first_hunk_that_is_too_long_is_cut_at_a_line():
    assert cut_at_hunk(b"@@ -0,0 +1,3 @@\n+aaaa\n+bbbb\n+cccc\n", 25) == b"@@ -0,0 +1,3 @@\n+aaaa\n"
    assert cut_at_hunk(b"@@ -0,0 +1 @@\n+" + b"a" * 100_000, 25) == b"@@ -0,0 +1 @@\n"
