"""NIP-44, and the memory entries that are built on it."""

import pytest

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import engram

AGENT, OWNER, STRANGER = Signer(), Signer(), Signer()


@pytest.mark.parametrize(("text", "count"), [("a", 1), ("\0", 33), ("🐝", 99), ("x", 65535)])
def test_only_the_two_sides_can_read(text, count):
    payload = AGENT.encrypt(OWNER.pubkey, text * count)
    assert payload != AGENT.encrypt(OWNER.pubkey, text * count)
    assert OWNER.decrypt(AGENT.pubkey, payload) == AGENT.decrypt(OWNER.pubkey, payload) == text * count
    with pytest.raises(BuzzError, match="another key"):
        STRANGER.decrypt(AGENT.pubkey, payload)


@pytest.mark.parametrize(("text", "count"), [("", 1), ("é", 32768), ("\ud800", 1)])
def test_text_that_cannot_be_encrypted(text, count):
    with pytest.raises(BuzzError):
        AGENT.encrypt(OWNER.pubkey, text * count)


@pytest.mark.parametrize("peer", ["", "alice", "ff" * 32, OWNER.pubkey[:-2]], ids=range(4))
def test_a_bad_peer_is_named(peer):
    with pytest.raises(BuzzError, match="public key"):
        AGENT.encrypt(peer, "hello")


@pytest.mark.parametrize("payload", ["", "hello", "é" * 132, "A" * 132, "Ag" + "A" * 90000], ids=range(5))
def test_other_text_is_not_a_payload(payload):
    with pytest.raises(BuzzError, match="not a NIP-44"):
        AGENT.decrypt(OWNER.pubkey, payload)


def test_a_memory_address_is_private_to_the_pair():
    address = AGENT.engram_address(OWNER.pubkey, "core")
    assert address == OWNER.engram_address(AGENT.pubkey, "core")
    assert address != AGENT.engram_address(STRANGER.pubkey, "core")
    assert address != AGENT.engram_address(OWNER.pubkey, "mem/core")


def test_slugs():
    assert [engram.full_slug(name) for name in ("core", "a/b-1", "mem/x")] == ["core", "mem/a/b-1", "mem/x"]
    for name in ("", "mem/", "A", "a//b", "-a", "a\n", "../a", "a" * 65, "/".join(["a" * 62] * 4) + "a"):
        with pytest.raises(BuzzError, match="name is"):
            engram.full_slug(name)


def test_bodies():
    for entry in (("core", ""), ("mem/a", 'é"\n'), ("mem/a", None)):
        assert engram.parse_body(engram.encode_body(*entry)) == entry
    assert engram.parse_body('{"slug":"mem/a","value":"x","extra":[1]}') == ("mem/a", "x")
    with pytest.raises(BuzzError, match="cannot be deleted"):
        engram.encode_body("core", None)
    with pytest.raises(BuzzError, match="27 bytes too long"):
        engram.encode_body("mem/a", "x" * 65535)


@pytest.mark.parametrize(
    "body",
    [
        *("", "[]", "null", '"slug"', pytest.param("[" * 60000, id="deep")),
        '{"slug":"mem/a"}',
        '{"slug":"a","value":"x"}',
        '{"slug":1,"value":"x"}',
        '{"slug":"mem/a","value":1}',
        '{"slug":"mem/a","value":"\\ud800"}',
        '{"slug":"core","value":"x"}',
        '{"slug":"core","profile":null}',
        '{"slug":"mem/a","value":"x","value":"y"}',
        '{"slug":"mem/a","value":"x","extra":{"k":1,"k":2}}',
    ],
)
def test_invalid_bodies(body):
    assert engram.parse_body(body) is None
