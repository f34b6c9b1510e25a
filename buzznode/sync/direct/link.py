"""The end that dials another node."""

import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from typing import NamedTuple

import msgspec
import trio
from msgspec.structs import replace

from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.auth import NODE_TAG
from buzznode.nostr.event import Event, encode, verify
from buzznode.nostr.nip19 import npub
from buzznode.store.entry import Origin
from buzznode.sync.arrival import introduce_owner
from buzznode.sync.client import Frame, RelayClient, connect, field
from buzznode.sync.clocks import skew_remark
from buzznode.sync.direct import protocol
from buzznode.sync.direct.exchange import Exchange
from buzznode.sync.link import Link, refusals
from buzznode.sync.log_ids import unknown_ids
from buzznode.sync.reconciliation import differences
from buzznode.sync.sharing import Mark, share_for
from buzznode.sync.tls import pinned_context
from buzznode.tasks import running

ACKNOWLEDGE_SECONDS = 1  # events stream at once; this spaces out the record of how far the peer has come
_IDS_IN_A_FRAME = 4096
_MAX_FLUSHES = 4  # a busy node is never quite done
_EXCHANGED = (protocol.EVENTS, protocol.FILE, protocol.PART, protocol.HAS)


class NodeOptions(msgspec.Struct):
    member: str = ""  # its owner: named by the invite, or else whoever first answers
    pin: str = ""  # its certificate's SHA-256, if no authority signed it
    mark: Mark = Mark()  # how far it has confirmed


class Greeting(NamedTuple):
    member: str
    node: str
    founding: Event
    lead: int  # of its clock over ours, in seconds


class NotAdmitted(BuzzError):
    def __init__(self, member: str, parting: list[Event]) -> None:
        super().__init__(f"that node does not know you as a member: {npub(member)}")
        self.parting = parting  # unverified


@asynccontextmanager
async def dial(
    url: str, pin: str, owner: Signer, *, is_unaware: bool = False
) -> AsyncIterator[tuple[RelayClient, Greeting]]:
    """Each end proves its owner, since that decides what the other may send it.

    `is_unaware` asks for the news of the owner's removal, if there is any.
    """
    tags = [[NODE_TAG], *([[protocol.UNAWARE]] if is_unaware else [])]
    async with connect(url, owner, auth_tags=tags, tls=pinned_context(pin) if pin else None) as relay:
        with relay.expecting(protocol.EVENTS) as answers:
            try:
                await relay.authenticate()
            except Refused as refusal:
                if not str(refusal).startswith("restricted:"):
                    raise BuzzError(f"that node refused to sign you in ({refusal})") from None
                parting = []
                while answers:
                    parting += field(await answers.next(), 1, list[Event])
                raise NotAdmitted(owner.pubkey, parting) from None
        challenge = secrets.token_hex(32)
        with relay.expecting(protocol.HELLO, "NOTICE") as answers:
            relay.send(encode([protocol.HELLO, protocol.VERSION, challenge]))
            frame = await answers.next()
        if frame[0] == "NOTICE":
            raise Refused(field(frame, 1, str))
        proof, founding = field(frame, 1, Event), field(frame, 3, Event)
        verify(proof)
        verify(founding)
        tags = protocol.proof_tags(challenge, founding.id, owner.pubkey)
        if (proof.kind, proof.tags, founding.kind) != (protocol.PROOF_KIND, tags, kinds.FOUNDING):
            raise BuzzError("that node did not prove whose it is")
        yield (
            relay,
            Greeting(proof.pubkey, field(frame, 2, str), founding, proof.created_at - int(time.time())),
        )


class NodeLink(Link):
    async def backlog(self) -> int:
        options = self.options(NodeOptions)
        return await (await share_for(self.community, options.member or None)).backlog(options.mark)

    async def run(self) -> None:
        try:
            await self._run()
        except NotAdmitted as refusal:
            control = [event for event in refusal.parting if event.kind in kinds.CONTROL]
            self.count(0, (await replicate(self.community, control, Origin.SYNCED)).new)
            if self._is_removed():
                raise BuzzError(
                    f"you were removed from {self.community.name}; it syncs again if an admin adds you back"
                ) from None
            raise

    def _is_removed(self) -> bool:
        state, owner = self.community.state, self.sync.owner.pubkey
        return owner in state.admitted_until and not state.admits(owner)

    async def _run(self) -> None:
        url, pin = self.peer.url, self.options(NodeOptions).pin
        async with dial(url, pin, self.sync.owner, is_unaware=not self._is_removed()) as (relay, greeting):
            await self._recognise(greeting)
            self.connected()
            exchange = await self._compare(relay, greeting.member)
            relay.send(encode([protocol.START]))
            async with running(exchange.run):
                while True:
                    mark = await self._settle(relay, exchange, greeting)
                    self.peer.options = encode(replace(self.options(NodeOptions), mark=mark))
                    await self.caught_up()
                    await self.community.log.after(mark.seq)
                    await trio.sleep(ACKNOWLEDGE_SECONDS)

    async def _recognise(self, greeting: Greeting) -> None:
        options = self.options(NodeOptions)
        if greeting.founding.id != self.community.id:
            raise BuzzError("that address serves another community")
        if greeting.node == self.community.relay.pubkey:
            raise BuzzError("that address is this node's own")
        if not options.member:
            await self.save_options(replace(options, member=greeting.member))
        elif options.member != greeting.member:
            raise BuzzError(
                f"that node is now {npub(greeting.member)}'s; if you expect that, add the peer again"
            )

    async def _compare(self, relay: RelayClient, member: str) -> Exchange:
        neighbours = self.sync.neighbours(self.community)
        share, items = await neighbours.ids_for(member).current()
        exchange = Exchange(neighbours, share, relay, is_incoming=False)
        exchange.on_progress = self.count

        async def on_frame(frame: Frame) -> None:
            if frame[0] == "NOTICE":
                raise Refused(f"that node says: {field(frame, 1, str)}")
            if frame[0] in _EXCHANGED:
                await exchange.take(frame)

        async def on_found(have: set[str], need: set[str]) -> None:
            await exchange.owe(have)
            listed = iter(await unknown_ids(self.community.log.db, need))
            while ids := list(islice(listed, _IDS_IN_A_FRAME)):
                relay.send(encode([protocol.WANT, ids]))
                await relay.drained()

        relay.on_frame = on_frame
        await differences(relay, {}, items, on_found, frame_limit=protocol.FRAME_BYTES)
        return exchange

    async def _settle(self, relay: RelayClient, exchange: Exchange, greeting: Greeting) -> Mark:
        """What either end receives can make more due, so this goes on until a round has moved nothing."""
        for _ in range(_MAX_FLUSHES):
            await exchange.settled()
            mark = exchange.mark
            with relay.expecting(protocol.FLUSH) as answers:
                relay.send(encode([protocol.FLUSH]))
                refused_there = field(await answers.next(float("inf")), 1, dict[str, int])
            await introduce_owner(self.sync.communities, self.community)
            if self.community.log.head == mark.seq:
                break
        await exchange.settled()
        notes = [refusals("here", exchange.refused), refusals("there", Counter(refused_there))]
        if not self.community.state.admits(exchange.member):
            notes.append("its owner is not a member")
        self.detail = "; ".join(filter(None, [*notes, skew_remark(greeting.lead)]))
        return mark
