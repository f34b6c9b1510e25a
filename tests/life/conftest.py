import shutil
from pathlib import Path

import pytest

from buzznode.community.community import founding_event
from tests.support.node import running_node

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def samples():
    return SAMPLES


@pytest.fixture
def pack(tmp_path):
    """A copy of the sample pack."""
    return shutil.copytree(SAMPLES / "duo-pack", tmp_path / "my pâck")


@pytest.fixture
async def still(tmp_path):
    """A node that runs no agents, with a second community, `Other`."""
    async with running_node(tmp_path, serve=False) as node:
        node.other = await node.services.communities.add(founding_event(node.owner, "Other"))
        yield node
