"""Messages as rows, with all that stands around them. A page of them takes a fixed number of queries."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial

import trio
from markupsafe import Markup

from buzznode.chat import responses
from buzznode.chat.attachments import Attachment, attachments_of, blob_in
from buzznode.chat.reading import Message
from buzznode.community.replica.outbox import Delivery
from buzznode.community.state import Channel
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.web import unread
from buzznode.web.markup.background import rendered
from buzznode.web.markup.code import diff
from buzznode.web.markup.prose import markdown
from buzznode.web.pages import Visit
from buzznode.web.templating import day
from buzznode.web.views.notices import with_notices
from buzznode.web.views.people import Person, person
from buzznode.web.views.work import Work, work_elsewhere, work_of

_GROUP_SECONDS = 300
_ADMISSION_SECONDS = 0.02  # spares a new mention a moment without its state
_MAX_NAMED = 50
_MAX_ATTACHMENTS = 100  # an event may have thousands of tags
_LINK_LINE = re.compile(r"^!?\[[^\]\n]*\]\((\S+)\)$", re.MULTILINE)


@dataclass
class Row:
    message: Message
    author: Person
    day: str = ""  # set on the first row of each
    continues: bool = False  # the same author's, a moment after the row above
    is_unread: bool = False
    notice: str = ""  # in place of all the rest
    body: Markup = field(default_factory=Markup)
    attachments: list[Attachment] = field(default_factory=list)
    reactions: dict[str, list[str]] = field(default_factory=dict)
    votes: responses.Votes | None = None
    replies: responses.ThreadSummary | None = None
    repliers: list[Person] = field(default_factory=list)
    unread_replies: int = 0
    work: list[Work] = field(default_factory=list)
    delivery: Delivery | None = None  # to a hosted relay

    @property
    def event(self) -> Event:
        return self.message.event

    @property
    def is_diff(self) -> bool:
        return self.event.kind == kinds.DIFF


async def rows_of(
    visit: Visit, channel: Channel, messages: list[Message], *, above: Event | None = None, thread: str = ""
) -> list[Row]:
    """`above` is the message before the first. `thread` is the root of the thread that they are shown in."""
    me, who = visit.me, cache(partial(person, visit))
    ids = [message.event.id for message in messages]
    with trio.move_on_after(_ADMISSION_SECONDS):
        await visit.node.runner.catch_up(visit.community)
    marks = await unread.marks(visit.node.db, me, channel.id)
    reactions = await responses.reactions(me, ids)
    summaries = {} if thread else await responses.thread_summaries(me, ids)
    votes = await responses.votes(me, ids) if channel.type == "forum" else None
    deliveries = visit.community.replica.outbox.deliveries(ids) if visit.community.replica else {}
    unread_replies = Counter(mark.thread for mark in marks)
    unread_seqs = {mark.seq for mark in marks}
    work = _work(visit, [message.event for message in messages], of_threads=not thread)
    rows = []
    for message, notice in with_notices(me, messages):
        event = message.event
        row = Row(message, who(event.pubkey), is_unread=message.seq in unread_seqs)
        if above is None or day(above.created_at) != day(event.created_at):
            row.day = day(event.created_at)
        if notice:
            row.notice = notice
        else:
            row.attachments = attachments_of(me, event, _MAX_ATTACHMENTS)
            row.body = await _body(visit, message, row.attachments)
            row.reactions, row.work = reactions.get(event.id, {}), work[event.id]
            row.delivery = deliveries.get(event.id)
            row.votes = None if votes is None else votes.get(event.id, responses.Votes(0, 0))
            row.replies, row.unread_replies = summaries.get(event.id), unread_replies[event.id]
            row.repliers = list(map(who, row.replies.participants[:3])) if row.replies else []
            stands_apart = row.day or row.replies or row.work or votes is not None
            row.continues = not stands_apart and _follows(event, above, thread)
        rows.append(row)
        above = event
    return rows


def unasked_work(visit: Visit, channel: str, root: str | None) -> list[Work]:
    """Open wakes in a place that no message caused, such as a timer's."""
    wakes = visit.node.runner.wakes.open.values()
    return [work_of(visit, w) for w in wakes if not w.has_message and (w.channel, w.root) == (channel, root)]


def _follows(event: Event, above: Event | None, thread: str) -> bool:
    if above is None or above.pubkey != event.pubkey or above.id == thread:
        return False
    return abs(event.created_at - above.created_at) < _GROUP_SECONDS


def _work(visit: Visit, events: list[Event], *, of_threads: bool) -> dict[str, list[Work]]:
    """With `of_threads`, a message also shows what is still open further down its thread."""
    wakes, here = visit.node.runner.wakes, visit.community.id
    caused = [wake for wake in wakes.caused_by([event.id for event in events]) if wake.community == here]
    deeper = [w for w in wakes.open.values() if of_threads and w.community == here and w not in caused]
    found = {}
    for event in events:
        own = [wake for wake in caused if wake.cause == event.id]
        shown = own + [wake for wake in deeper if wake.root == event.id]
        found[event.id] = [work_of(visit, wake) for wake in shown] + work_elsewhere(visit, event, own)
    return found


async def _body(visit: Visit, message: Message, attachments: list[Attachment]) -> Markup:
    text, event = message.text, message.event
    if event.kind == kinds.DIFF:
        return await rendered(diff, text)
    if blobs := {attachment.sha256 for attachment in attachments}:
        # Buzz clients repeat each attachment as a link.
        text = _LINK_LINE.sub(lambda line: "" if blob_in(line[1]) in blobs else line[0], text)
    named = [*event.values("p"), *event.values("mention")][:_MAX_NAMED] if "@" in text else []
    mentions = tuple(
        (name, visit.link(f"/people/{key}"))
        for key in named
        if visit.community.state.admits(key)
        for name in sorted(visit.me.directory.aliases(key))
    )
    return await rendered(markdown, text, mentions)
