import platform
import subprocess
import sys

import pytest

_SCRIPT = """
import gc, psutil
from buzznode.cli import heap
heap._SPACING_SECONDS = 0
blocks = [b"x" * size for size in (60_000, 1000) * 500]
del blocks[::2]  # the small ones that stay keep the heap from shrinking
gc.collect()
before = psutil.Process().memory_info().rss
heap.trim_after_collections()
gc.collect()
print((before - psutil.Process().memory_info().rss) >> 20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_collection_gives_back_what_was_freed_between_blocks_in_use():
    assert int(subprocess.run([sys.executable, "-c", _SCRIPT], capture_output=True, check=True).stdout) > 20
