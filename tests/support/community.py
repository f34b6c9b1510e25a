"""A community on a scratch file, and short ways to act in it."""

import time
from contextlib import asynccontextmanager
from io import BytesIO

from buzznode.community.channel_ids import mint_channel_id
from buzznode.community.community import founding_event, open_community
from buzznode.community.graph import record_tags
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.store.query import Query


@asynccontextmanager
async def scratch_community(folder, owner=None, founding=None):
    """A new community, or a copy of the one that `founding` began, on a node that `owner` owns."""
    owner = owner or Signer()
    founding = founding or founding_event(owner, "test")
    async with open_community(folder / f"{Signer().pubkey}.db", owner, Signer(), founding) as community:
        yield community


async def publish(community, signer, kind, tags=(), content="", *, age=0):
    event = signer.sign(kind, [list(tag) for tag in tags], content, int(time.time()) - age)
    await community.publish(event)
    return event


async def enrol(community, role="member"):
    member = Signer()
    await publish(community, community.owner, kinds.ROSTER_ADD, [["p", member.pubkey], ["role", role]])
    return member


async def create_channel(community, creator, name, *members, visibility="open", tags=()):
    channel = mint_channel_id(community.id, creator.pubkey)
    tags = [["h", channel], ["name", name], ["visibility", visibility], *tags]
    await publish(community, creator, kinds.CHANNEL_CREATE, tags + [["p", m.pubkey] for m in members])
    return channel


async def visible(community, reader, **fields):
    """The events that `reader` gets for a filter, newest first."""
    wanted = Filter(**fields)
    entries = await community.log.entries(Query(wanted, community.scope(reader.pubkey, wanted)))
    return [entry.event for entry in entries]


def picture(file_format, **options):
    """The bytes of a 40x20 image."""
    from PIL import Image

    out = BytesIO()
    Image.new("RGB", (40, 20), "red").save(out, file_format, **options)
    return out.getvalue()


class History:
    """Commands with hand-placed order records, as any member's software could write them."""

    def __init__(self):
        self.founder = Signer()
        self.founding = founding_event(self.founder, "test")
        self.events = []
        self.heads = [self.founding]
        self.now = self.founding.created_at

    def write(self, author, kind, tags=(), content="", *, at=None):
        self.now += 1
        self.events.append(author.sign(kind, [list(tag) for tag in tags], content, at or self.now))
        return self.events[-1]

    def order(self, command, signer, after=None):
        """Follows every record so far, or only `after`."""
        previous = [after] if after else self.heads
        tags = record_tags(self.founding.id, command.id, [record.id for record in previous])
        record = self.write(signer, kinds.ORDER_RECORD, tags)
        self.heads = [head for head in self.heads if head not in previous] + [record]
        return record

    def command(self, author, kind, *tags, after=None, signer=None, at=None):
        """Returns the record."""
        return self.order(self.write(author, kind, tags, at=at), signer or author, after)

    def enrol(self, role="member", by=None, after=None):
        member = Signer()
        self.command(by or self.founder, kinds.ROSTER_ADD, ["p", member.pubkey], ["role", role], after=after)
        return member

    def channel(self, creator, *members, visibility="private", after=None):
        """A member is a signer, or a signer and a role."""
        channel = mint_channel_id(self.founding.id, creator.pubkey)
        named = [["p", m[0].pubkey, m[1]] if isinstance(m, tuple) else ["p", m.pubkey] for m in members]
        settings = [["h", channel], ["name", channel], ["visibility", visibility]]
        self.command(creator, kinds.CHANNEL_CREATE, *settings, *named, after=after)
        return channel

    @property
    def last(self):
        return self.heads[-1]
