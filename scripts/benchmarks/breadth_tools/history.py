"""Two years of a busy team: 200 channels, 20 agents, 8 people, and the record of the agents' turns.

It shares nothing with the relay benchmark's corpus. The text is English, from Python's own manual. A few
channels and threads hold most of the traffic, and some channels fell silent long ago.
"""

import random
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice
from pydoc_data.topics import topics
from typing import Any

from buzznode.agents.wakes import Wake
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.custody.signer import Signer
from buzznode.harness.contract import Usage
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.threads import ANSWERS_TAG, reply_tags, root_of
from buzznode.store.entry import entry_for
from buzznode.store.transaction import Transaction
from buzznode.web.api import Call, perform
from buzznode.web.services import Services

CHANNELS, AGENTS, PEOPLE = 200, 20, 8
SPAN_SECONDS = 2 * 365 * 86_400
PARAGRAPHS = [
    " ".join(part.split()) for text in topics.values() for part in text.split("\n\n") if " the " in part
]


async def live_in(node: Services, events: int) -> None:
    """Channels are `room-0`, the busiest, and so on. Agents are `Agent0` and so on."""

    async def ignore(item: object) -> None:
        pass

    call, dice = Call(node, None, ignore), random.Random(events)
    me, registry = call.me, node.runner.agents
    people = [Member(me.community, Signer()) for _ in range(PEOPLE - 1)]
    for number, person in enumerate(people):
        await me.publish(kinds.ROSTER_ADD, [["p", person.pubkey]])
        await person.update_profile(display_name=f"Person{number}")
    for number in range(AGENTS):
        settings = {"name": f"Agent{number}", "type": "acp", "command": ["false"]}
        added = await perform(call, "agent.add", {"settings": settings})
        await registry.set_membership(added["pubkey"], me.community, 2**60)  # the past wakes nobody
    agents = [registry.member(agent, me.community) for agent in registry]
    rooms = {}
    for number in range(CHANNELS):
        room = await channels.create(
            me, f"room-{number}", visibility="private" if number % 4 == 3 else "open"
        )
        rooms[room.id] = dice.sample(people, 3), dice.sample(agents, 3) if number else agents
        for member in (member for group in rooms[room.id] for member in group):
            await channels.add_member(me, room, member.pubkey)

    answers: list[tuple[Event, Event]] = []
    chat = _chat(dice, me, rooms, events, answers)
    while entries := [entry_for(event, event.tag("h")) for event in islice(chat, 20_000)]:
        await me.community.log.change(partial(Transaction.append, entries=entries))
        await _record_turns(node, me.community.id, answers)
        answers.clear()
    await me.community.log.index()
    for agent in agents:
        await registry.set_membership(agent.pubkey, me.community, me.community.log.head)


def _chat(
    dice: random.Random,
    me: Member,
    rooms: dict[str, tuple[list[Member], list[Member]]],
    events: int,
    answers: list[tuple[Event, Event]],
) -> Iterator[Event]:
    """Each mention of an agent is added to `answers`, with its reply."""
    ids, start = list(rooms), int(time.time()) - SPAN_SECONDS
    popularity = list(accumulate(1 / (rank + 1) for rank in range(len(ids))))
    recent: dict[str, deque[tuple[Member, Event]]] = {room: deque(maxlen=12) for room in ids}
    written = 0
    while written < events:
        at, active = start + written * SPAN_SECONDS // events, len(ids) - len(ids) * written // events // 2
        (room,) = dice.choices(ids[:active], cum_weights=popularity[:active])
        people, agents = rooms[room]
        author, roll, tags = dice.choice([me, *people]), dice.random(), [["h", room]]
        text = "\n\n".join(dice.choices(PARAGRAPHS, k=6 if dice.random() < 0.03 else 1))
        writer, earlier = dice.choice(recent[room]) if recent[room] else (me, None)
        written += 1
        if earlier and roll < 0.15:
            yield author.sign(kinds.REACTION, [*tags, ["e", earlier.id]], dice.choice("👍🎉👀+"), at)
        elif earlier and roll < 0.18:
            yield writer.sign(kinds.EDIT, [*tags, ["e", earlier.id]], text, at)
        elif earlier and roll < 0.185:
            recent[room].remove((writer, earlier))
            yield writer.sign(kinds.DELETION, [*tags, ["e", earlier.id]], "", at)
        elif roll < 0.25:
            agent = dice.choice(agents)
            mention = me.sign(kinds.MESSAGE, [*tags, ["p", agent.pubkey]], text, at)
            tags += [*reply_tags(mention.id), ["p", me.pubkey], [ANSWERS_TAG, mention.id]]
            answer = agent.sign(kinds.MESSAGE, tags, dice.choice(PARAGRAPHS), at + 20)
            answers.append((mention, answer))
            recent[room].append((agent, answer))
            written += 1
            yield from (mention, answer)
        else:
            tags += reply_tags(root_of(earlier)) if earlier and roll < 0.7 else []
            recent[room].append((author, message := author.sign(kinds.MESSAGE, tags, text, at)))
            yield message


async def _record_turns(node: Services, community: str, answers: list[tuple[Event, Event]]) -> None:
    activity, wakes = node.runner.activity, []
    for mention, answer in answers:
        where: dict[str, Any] = {"agent": answer.pubkey, "community": community}
        where |= {"channel": mention.tag("h"), "root": mention.id}
        wakes.append((Wake(**where, cause=mention.id, source="message", author=mention.pubkey), where))
    await node.runner.wakes.add([wake for wake, _ in wakes])
    for (mention, answer), (wake, where) in zip(answers, wakes, strict=True):
        transcript = activity.begin(**where, wake=wake.id, type="acp", conversation=mention.id)
        transcript.add("text", answer.content)
        record = transcript.record
        record.started_at, record.ended_at = mention.created_at, answer.created_at
        record.session, record.usage = mention.id, Usage(input=9000, output=400, cost_usd=0.02)
        record.stop_reason, wake.turn = "end_turn", record.id
        activity.save(transcript)
        node.runner.wakes.move(wake, "answered")
