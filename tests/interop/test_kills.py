"""The short form of `scripts/faults`."""

import trio

from tests.faults import kills
from tests.faults.scene import scene_in


def test_twenty_kills_under_mixed_load(tmp_path):
    with scene_in(tmp_path) as scene:
        trio.run(kills.run, scene, 20, 1)

    assert all(scene.done[load] for load in ("published", "watched", "mentions", "imported", "answers"))
