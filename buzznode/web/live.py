"""`GET /live`: JSON lines that say what has changed, for as long as the browser listens.

A line names topics and holds no content. The page fetches again whatever shows those topics, and everything
after a reconnection, so nothing can be missed or shown twice. The topics are `channel:<id>`, `turn:<id>`,
`log` (any stored event), `message`, `state` (members, channels, profiles), `presence`, `delivery`, and
whatever `runner.changes` announces: `agent`, `wake`, `approval`, `activity`, `conversation` and the like.
"""

from collections.abc import Callable
from functools import partial

import msgspec
import trio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from buzznode.agents.activity import TurnRecord
from buzznode.agents.approvals import Approval
from buzznode.agents.wakes import Wake
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.nostr import kinds
from buzznode.nostr.threads import root_of, thread_of
from buzznode.store.entry import Entry, Origin
from buzznode.tasks import background
from buzznode.web import assets
from buzznode.web.services import Services

_PAUSE_SECONDS = 0.05  # between lines, so that a burst of changes is one refresh
_MAX_NOTICES = 3  # in a line
_NOTICE_CHARACTERS = 200


class Notice(msgspec.Struct):
    """Worth a desktop notification."""

    tag: str
    title: str
    text: str
    link: str


class Typing(msgspec.Struct, frozen=True):
    place: str  # a thread's root, or a channel's id
    name: str
    stopped: bool


class News(msgspec.Struct, omit_defaults=True):
    topics: set[str] = set()
    typing: list[Typing] = []
    notices: list[Notice] = []
    version: str = ""  # of the UI's files, in the first line


class LiveResponse(Response):
    def __init__(self, node: Services, is_signed_in: Callable[[], bool]) -> None:
        self._node = node
        self._is_signed_in = is_signed_in
        self._news = News(version=assets.url(""))
        self._due = trio.Event()
        self._is_own_doing = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(b"content-type", b"application/x-ndjson")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        with self._node.runner.changes.listening(self._on_change):
            async with background() as nursery:
                nursery.start_soon(self._node.communities.run_for_each, self._follow)
                nursery.start_soon(self._write, send)
                while (await receive())["type"] != "http.disconnect":
                    pass

    async def _write(self, send: Send) -> None:
        while self._is_signed_in():
            news, self._news, self._due = self._news, News(), trio.Event()
            body = msgspec.json.encode(news) + b"\n"
            await send({"type": "http.response.body", "body": body, "more_body": True})
            await trio.sleep(_PAUSE_SECONDS)
            await self._due.wait()
            if self._is_own_doing:  # let the owner's tab fetch its message before all else that changed
                await trio.sleep(_PAUSE_SECONDS)
                self._is_own_doing = False
        await send({"type": "http.response.body"})

    async def _follow(self, community: Community) -> None:
        me = Member(community, self._node.owner)
        with (
            community.log.listening(partial(self._on_entries, me), self._on_withdrawal),
            community.watching(lambda old, new: self._tell("state")),
        ):
            self._tell("state")
            while community.replica:
                await community.replica.outbox.next_change().wait()
                self._tell("delivery")
            await trio.sleep_forever()

    def _tell(self, *topics: str) -> None:
        self._news.topics.update(topics)
        self._due.set()

    def _on_change(self, topic: str, subject: object) -> None:
        if topic != "admitted":
            self._tell(topic)
        if isinstance(subject, Wake | TurnRecord):
            self._tell(f"channel:{subject.channel}")
        if isinstance(subject, TurnRecord):
            self._tell(f"turn:{subject.id}")
        if isinstance(subject, Approval) and subject.state == "pending":
            agent = self._node.runner.agents.get(subject.agent)
            title = f"{agent.config.display_name if agent else 'An agent'} asks for approval"
            self._notify(Notice(f"approval-{subject.id}", title, subject.summary, "/inbox"))

    def _on_withdrawal(self, entries: list[Entry]) -> None:
        self._tell("log", "message", *(f"channel:{entry.channel}" for entry in entries))

    def _on_entries(self, me: Member, entries: list[Entry]) -> None:
        for entry in filter(me.can_see, entries):
            kind = entry.event.kind
            if kind == kinds.PRESENCE:
                self._tell("presence")
            elif kind == kinds.TYPING:
                self._on_typing(me, entry, stopped=False)
            elif entry.seq:
                self._tell("log", f"channel:{entry.channel}")
                if kind in kinds.MESSAGES:
                    self._on_message(me, entry)

    def _on_typing(self, me: Member, entry: Entry, *, stopped: bool) -> None:
        author, thread = entry.event.pubkey, thread_of(entry.event)
        # One of this node's agents shows its work in a bubble instead.
        if author != me.pubkey and not self._node.runner.agents.get(author) and entry.origin == Origin.LIVE:
            place = thread.root if thread else entry.channel or ""
            self._news.typing.append(Typing(place, me.directory.label(author), stopped))
            self._tell()

    def _on_message(self, me: Member, entry: Entry) -> None:
        event, channel = entry.event, me.community.state.channels.get(entry.channel or "")
        self._tell("message")
        self._is_own_doing |= event.pubkey == me.pubkey
        self._on_typing(me, entry, stopped=True)
        if channel is None or event.pubkey == me.pubkey or entry.origin == Origin.IMPORTED:
            return
        is_agent = event.pubkey in me.community.state.owners
        tagged = event.values("p")
        first = me.community.log.trace(root_of(event)) if is_agent and not tagged else None
        # An agent that tags nobody in the owner's thread has finished, or needs them.
        if channel.is_dm or me.pubkey in tagged or (first and first.author == me.pubkey):
            where = "" if channel.is_dm else f" in {channels.title(me, channel)}"
            link = f"/messages/{event.id}?community={me.community.id}"
            self._notify(Notice(event.id, me.directory.label(event.pubkey) + where, event.content, link))

    def _notify(self, notice: Notice) -> None:
        notice.text = notice.text[:_NOTICE_CHARACTERS]
        self._news.notices = [*self._news.notices, notice][-_MAX_NOTICES:]
