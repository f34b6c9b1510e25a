"""The relay's side: NIP-77 for any member's client, and the exchange for another node."""

from collections.abc import Callable, Iterable

import msgspec
import trio
from msgspec.structs import replace

from buzznode.community.community import Community
from buzznode.community.gates import check_channel_access
from buzznode.errors import BuzzError, Refused
from buzznode.nostr.event import Event, encode, is_hex32
from buzznode.nostr.itemset import ItemSet
from buzznode.nostr.negentropy import Responder
from buzznode.relay.access import bounded_filters, check_filters, gated
from buzznode.relay.limits import MAX_SUBSCRIPTION_ID_BYTES
from buzznode.relay.relay import Relay
from buzznode.relay.session import Session
from buzznode.sync.client import Frame, field
from buzznode.sync.direct import protocol
from buzznode.sync.direct.exchange import Exchange
from buzznode.sync.direct.neighbours import Neighbours
from buzznode.sync.log_ids import ITEM_COLUMNS
from buzznode.sync.sharing import Mark, refuse_replica, share_for

MAX_RECONCILIATIONS = 4  # open on one socket
MAX_RECONCILED_EVENTS = 500_000  # for a client's filter; a node's share has no limit


class _Visit(msgspec.Struct):
    responders: dict[str, Responder] = {}
    exchange: Exchange | None = None
    shared: ItemSet | None = None  # between HELLO and START
    is_flushing: bool = False


class Host:
    def __init__(self, neighbours: Callable[[Community], Neighbours]) -> None:
        self._neighbours = neighbours
        self._visits: dict[Session, _Visit] = {}

    def attach(self, relay: Relay) -> None:
        relay.extra_nips.add(77)
        relay.parting = _parting
        relay.verbs |= dict.fromkeys(("NEG-OPEN", "NEG-MSG", "NEG-CLOSE"), self._reconcile)
        relay.verbs |= dict.fromkeys(
            (protocol.EVENTS, protocol.FILE, protocol.PART, protocol.HAS), self._take
        )
        relay.verbs |= {
            protocol.HELLO: self._greet,
            protocol.WANT: self._want,
            protocol.START: self._start,
            protocol.FLUSH: self._flush,
        }

    def _visit(self, session: Session) -> _Visit:
        async def forget_at_the_end() -> None:
            try:
                await trio.sleep_forever()
            finally:
                del self._visits[session]

        if session not in self._visits:
            self._visits[session] = _Visit()
            session.spawn(forget_at_the_end)
        return self._visits[session]

    def _exchange(self, session: Session) -> Exchange:
        if exchange := self._visit(session).exchange:
            return exchange
        raise Refused(f"invalid: {protocol.HELLO} comes first")

    async def _reconcile(self, session: Session, frame: Frame) -> None:
        name, responders = field(frame, 1, str), self._visit(session).responders
        if len(name.encode()) > MAX_SUBSCRIPTION_ID_BYTES:
            raise Refused(f"invalid: a subscription id is at most {MAX_SUBSCRIPTION_ID_BYTES} bytes")
        responder = responders.pop(name, None)
        if frame[0] == "NEG-CLOSE":
            return
        try:
            if frame[0] == "NEG-OPEN":
                if len(responders) >= MAX_RECONCILIATIONS:
                    raise Refused("blocked: too many reconciliations are open")
                responder = await self._responder(session, field(frame, 2, dict))
            if responder is None:
                raise Refused("closed: no such reconciliation")
            answer = responder.respond(field(frame, 3 if frame[0] == "NEG-OPEN" else 2, str))
        except BuzzError as refusal:
            session.send(encode(["NEG-ERR", name, str(refusal)]))
        else:
            responders[name] = responder
            session.send(encode(["NEG-MSG", name, answer]))

    async def _responder(self, session: Session, asked: object) -> Responder:
        """A client's set is what the same filter would give it in a REQ, with no cap on its length."""
        if (shared := self._visit(session).shared) is not None and not asked:
            return Responder(shared, frame_limit=protocol.FRAME_BYTES)
        community, reader = session.community, session.pubkey
        (wanted,) = filters = bounded_filters([asked])
        check_channel_access(filters, community.scope(reader))
        check_filters(filters, reader)
        if wanted.limit is None or wanted.limit > MAX_RECONCILED_EVENTS:
            wanted = replace(wanted, limit=MAX_RECONCILED_EVENTS + 1)
        rows = await community.log.select(gated(community, reader, wanted), ITEM_COLUMNS)
        if len(rows) > MAX_RECONCILED_EVENTS:
            raise Refused(f"blocked: more than {MAX_RECONCILED_EVENTS} events match; narrow the filter")
        return Responder(await trio.to_thread.run_sync(lambda: ItemSet(sorted(rows))))

    async def _greet(self, session: Session, frame: Frame) -> None:
        community, visit = session.community, self._visit(session)
        refuse_replica(community)
        if field(frame, 1, int) != protocol.VERSION:
            raise Refused("error: the two nodes speak different versions of sync; upgrade the older one")
        if visit.exchange or not is_hex32(challenge := field(frame, 2, str)):
            raise Refused(f"invalid: {protocol.HELLO} comes once, with a challenge of 64 hex digits")
        tags = protocol.proof_tags(challenge, community.id, session.pubkey)
        proof = community.owner.sign(protocol.PROOF_KIND, tags)
        session.send(encode([protocol.HELLO, proof, community.relay.pubkey, community.founding]))
        neighbours = self._neighbours(community)
        share, visit.shared = await neighbours.ids_for(session.pubkey).current()
        visit.exchange = Exchange(neighbours, share, session, is_incoming=True)

    async def _want(self, session: Session, frame: Frame) -> None:
        await self._exchange(session).owe(field(frame, 1, list[str]))

    async def _start(self, session: Session, frame: Frame) -> None:
        exchange, visit = self._exchange(session), self._visit(session)
        if visit.shared is not None:
            visit.shared = None
            session.spawn(exchange.run)

    async def _take(self, session: Session, frame: Frame) -> None:
        await self._exchange(session).take(frame)

    async def _flush(self, session: Session, frame: Frame) -> None:
        exchange, visit = self._exchange(session), self._visit(session)

        async def answer() -> None:
            await exchange.settled()
            visit.is_flushing = False
            session.send(encode([protocol.FLUSH, dict(exchange.refused)]))

        if not visit.is_flushing:
            visit.is_flushing = True
            session.spawn(answer)


async def _parting(community: Community, sign_in: Event) -> Iterable[bytes]:
    """A former member's share is only the news of their removal. A stranger gets nothing."""
    if community.replica or not sign_in.has(protocol.UNAWARE):
        return ()
    if sign_in.pubkey not in community.state.admitted_until:
        return ()
    share = await share_for(community, sign_in.pubkey)
    if share.admitted:
        return ()
    entries = [entry async for page in share.pages(Mark()) for entry in page]
    return map(protocol.events_frame, protocol.batches(entries))
