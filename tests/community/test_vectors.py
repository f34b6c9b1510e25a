"""Buzz's sample events, played as one session."""

import msgspec

from buzznode.chat.attachments import store_media
from buzznode.community.check import check_community
from buzznode.community.community import founding_event, open_community
from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from tests.support import vectors

CREDENTIALS = {"auth", "auth-agent", "http-auth", "blossom-upload-auth"}
OF_A_MADE_UP_DM = {"dm-add-member", "dm-hide", "dm-visibility"}


def essence(event):
    """Our notices also name the command that caused them."""
    return sorted(tag for tag in event.tags if tag[0] != "command"), event.content


async def test_client_events_are_taken_and_the_relays_own_come_out_alike(tmp_path, wall_clock):
    cases, keys = vectors.event_cases(), vectors.load("keys.json")
    owner, relay = (Signer(bytes.fromhex(keys[name]["secret"])) for name in ("owner", "relay"))
    events = {name: msgspec.convert(case["event"], Event) for name, case in cases.items()}
    wall_clock.now = events["message"].created_at
    refused = set()
    async with open_community(
        tmp_path / "relay.db", owner, relay, founding_event(owner, "test")
    ) as community:
        await community.publish(events["relay-add-member"])
        await store_media(community, owner.pubkey, cases["blossom-upload-auth"]["body"].encode())
        for name, event in events.items():
            if event.pubkey == relay.pubkey and name not in OF_A_MADE_UP_DM:
                ours = community.log.where("kind = ? AND state = 0", event.kind)
                assert essence(event) in [essence(entry.event) for entry in ours], name
            try:
                await community.publish(event)
            except Refused:
                refused.add(name)
        assert community.state.channels[events["create-solo"].tag("h")].is_solo
        await check_community(community)
    relay_signed = {name for name, event in events.items() if event.kind in kinds.RELAY_SIGNED}
    assert refused == CREDENTIALS | OF_A_MADE_UP_DM | relay_signed
