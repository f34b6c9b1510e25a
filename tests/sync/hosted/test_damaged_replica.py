import pytest

from tests.support.node import running_node


@pytest.mark.slow
async def test_a_repaired_replica_pulls_what_it_lost_and_delivers_what_waited(scene):
    async with scene.node() as node:
        await node.send("delivered")
        await node.sync()
        await node.send("written offline")
        await node.send("lost offline")
        file, community = node.community.log.db.path, node.community.id
    file.write_bytes(
        file.read_bytes().replace(b'"delivered"', b'"deliverex"').replace(b"lost off", b"lust off")
    )

    async with running_node(scene.folder / "ada", serve=False) as node:
        (rebuilt,) = (await node.call("repair.run", check=True))["rebuilt"]
        assert rebuilt["lost"] == 2 and await node.texts(community=community) == ["written offline"]

    async with scene.node() as node:
        await node.sync()
        assert sorted(await node.texts()) == ["delivered", "written offline"]
        assert await node.unsent() == []
