"""The link is cut, and the node stopped, at random points. Nothing may be lost or doubled."""

from collections import Counter
from itertools import count
from random import Random

import pytest
import trio

from buzznode.chat import channels, posting
from buzznode.chat.member import Member
from buzznode.nostr.threads import thread_of
from tests.support.hosted_buzz import Cut
from tests.support.hosted_rules import marked, value

ROUNDS = 7


class Story:
    """Texts are unique, so they name messages on both sides."""

    def __init__(self, scene, random):
        self.scene, self.buzz, self.random = scene, scene.buzz, random
        self.numbers = count()
        self.parents = {}  # each message's, or `None`
        self.marks = []  # the edits and reactions that should survive: text, and target's text

    async def write_here(self, node, agent):
        random, text = self.random, f"t{next(self.numbers)}"
        me = Member(node.community, node.owner)
        author = random.choice([me, node.runner.agents.member(agent, node.community)])
        shown = [
            entry for entry in node.community.log.where("kind = 9 AND state = 0") if author.can_see(entry)
        ]
        target, action = shown and random.choice(shown), random.random()
        if action < 0.08:
            await channels.create(me, text)
        elif action < 0.14:
            await channels.open_dm(me, [self.scene.grace.pubkey])
        elif not target or action < 0.4:
            await posting.send(author, random.choice(author.channels()), text)
            self.parents[text] = None
        elif action < 0.7:
            thread = thread_of(target.event)
            root, channel = thread.root if thread else target.event.id, author.channel(target.channel)
            await posting.send(author, channel, text, root=root, parent=target.event.id)
            self.parents[text] = target.event.content
        else:
            is_edit = action < 0.85 and target.event.pubkey == author.pubkey
            await (posting.edit if is_edit else posting.react)(author, target, text)
            self.marks.append((text, target.event.content))

    def write_there(self):
        buzz, grace, text = self.buzz, self.scene.grace, f"t{next(self.numbers)}"
        roots = [event for event in buzz.stored() if not marked(event, "reply")]
        root = self.random.choice([None, *roots])
        channel = buzz.places[root["id"]] if root else self.scene.general
        buzz.say(grace, channel, text, reply_to=root and root["id"], age=self.random.randrange(800))
        self.parents[text] = root and root["content"]

    def check(self, events):
        texts = {event["id"]: event["content"] for event in events}
        messages = [(e["content"], texts.get(marked(e, "reply"))) for e in events if e["kind"] == 9]
        assert Counter(messages) == Counter(self.parents.items())
        marks = [(e["content"], texts.get(value(e, "e"))) for e in events if e["kind"] in (7, 40003)]
        assert Counter(marks) == Counter(self.marks)


@pytest.mark.parametrize("seed", range(3))
async def test_nothing_is_lost_or_doubled(scene, buzz, later, seed):
    random = Random(seed)
    story, interruptions = Story(scene, random), Counter()

    def interfere(path, body, when):
        if random.random() < (0.1 if path == "/events" else 0.01):
            how = random.choice(["cut", "stop"])
            interruptions[how] += 1
            if how == "cut":
                raise Cut
            stopping.cancel()

    async with scene.node() as node:
        agent = await node.add_agent("Echo")
    for _ in range(ROUNDS):
        async with scene.node() as node:
            for _ in range(random.randrange(10)):
                await story.write_here(node, agent)
                later(random.choice([0, 1, 100]))
            for _ in range(random.randrange(1, 4)):
                story.write_there()
                later(random.choice([0, 30, 850, 90_000]))
                buzz.interfere = interfere
                with trio.CancelScope() as stopping:
                    await node.services.sync.once(node.link)
                buzz.interfere = lambda *request: None
                if stopping.cancel_called:
                    break

    async with scene.node() as node:
        await node.sync()
        assert await node.unsent() == [] and interruptions
        story.check(list(buzz.events.values()))
        here = (entry.event for entry in node.community.log.where("state = 0"))
        story.check([{"id": e.id, "kind": e.kind, "tags": e.tags, "content": e.content} for e in here])
        assert len(node.community.state.channels) == len(buzz.channels)
