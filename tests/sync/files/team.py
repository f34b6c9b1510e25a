"""Several whole nodes in one community, and the files that pass between them."""

from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

from buzznode.chat.member import Member
from tests.support.node import running_node

_files = count()


@asynccontextmanager
async def team(folder, *names, serve=False):
    """The first founds it. Everyone has joined by file, and knows everyone's name."""
    async with AsyncExitStack() as stack:
        first, *rest = nodes = [
            await stack.enter_async_context(running_node(folder / name, name=name, serve=serve))
            for name in names
        ]
        for node in rest:
            await first.call("member.add", member=node.owner.pubkey)
        for node in rest:
            await use(node, (await carry(first, node))["community"])
            await carry(node, first)
        for node in rest[:-1]:
            await carry(first, node)
        if len(rest) > 1:
            await carry(first, rest[-1])
        yield nodes


async def use(node, name):
    await node.call("community.use", name=name)
    node.community = node.services.communities.find()


def me(node):
    return Member(node.community, node.owner)


async def export(node, member=None, **options):
    path = node.folder / f"export-{next(_files)}"
    await node.call("db.export", path=str(path), member=member and member.owner.pubkey, **options)
    return path


async def take(node, path, **options):
    return await node.call("db.import", path=str(path), **options)


async def carry(source, target):
    return await take(target, await export(source, target))


def counts(report):
    return tuple(report[key] for key in ("new", "known", "waiting", "refused"))


def fingerprint(node):
    """Changes if anything is stored in any community."""
    return [
        (c.id, c.log.head, c.log.db.rows("SELECT (SELECT count(*) FROM waiting), count(*) FROM media"))
        for c in node.services.communities
    ]


async def attach(node, channel, data):
    async with node.community.media.receiving() as upload:
        await upload.write(data)
        media = await node.community.media.keep(upload, [node.owner.pubkey])
    return media, await node.send(f"see {media.url}", channel)
