"""Events, their place in a thread, and their owner's attestation."""

import json

import pytest
from msgspec.structs import asdict, replace

from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds, threads
from buzznode.nostr.attestation import attested_owner, owner_of_event
from buzznode.nostr.event import encode, is_hex32, parse_event, serialize, verify

AGENT, OWNER = Signer(), Signer()
EVENT = AGENT.sign(9, [["h", "general"]], "hello", 100)


def tagged(*tags):
    return AGENT.sign(9, list(tags), "", 100)


def test_text_is_serialized_as_buzz_does():
    text = "".join(map(chr, range(0x100))) + "\u2028\ufeff🐝"
    expected = json.dumps([0, "k", 1, 9, [[text]], text], separators=(",", ":"), ensure_ascii=False)
    assert serialize("k", 1, 9, [[text]], text) == expected.encode()


def test_a_signed_event_survives_the_wire_and_extra_fields():
    event = parse_event(encode(asdict(EVENT) | {"extra": 1}))
    verify(event)
    assert event == EVENT


@pytest.mark.parametrize(
    "change",
    [
        *({"created_at": value} for value in (-1, 1.0, True, "1", 2**53)),
        *({"kind": value} for value in (-1, 65536, False)),
        *({"tags": value} for value in ([[]], [["a", 1]], [["\ud800"]], None)),
        *({"content": "\udc00"}, {"id": "ab"}, {"sig": ""}),
    ],
)
def test_a_wrong_shape_is_refused(change):
    with pytest.raises(Refused, match=r"^invalid: "):
        parse_event(json.dumps(asdict(EVENT) | change))


def test_an_altered_event_is_refused():
    for change in ({"content": "bye"}, {"id": EVENT.id.upper()}, {"pubkey": OWNER.pubkey}):
        with pytest.raises(Refused, match="id does not match"):
            verify(replace(EVENT, **change))
    for sig in (tagged().sig, EVENT.sig.upper(), "z" * 128):
        with pytest.raises(Refused, match="bad signature"):
            verify(replace(EVENT, sig=sig))


def test_hex_is_lowercase_throughout():
    assert is_hex32("a" * 64)
    assert not any(map(is_hex32, ("a" * 63, "A" * 64, "a" * 30 + " " + "a" * 33)))


def test_only_a_reply_marker_makes_a_reply():
    assert threads.thread_of(tagged(*threads.reply_tags("r"))) == ("r", "r")
    assert threads.thread_of(tagged(*threads.reply_tags("r", "p"))) == ("r", "p")
    top = tagged(["e", "x"], ["e", "r", "", "root"])
    assert (threads.thread_of(top), threads.root_of(top)) == (None, top.id)


@pytest.mark.parametrize(("ms", "extra"), [("7", 7), ("999", 999), ("1000", 0), ("07", 0), ("", 0), ("²", 0)])
def test_milliseconds(ms, extra):
    assert threads.time_ms(tagged(["ms", ms])) == 100_000 + extra


def test_kind_classes_do_not_overlap():
    for kind in range(65536):
        assert kinds.is_ephemeral(kind) + kinds.is_replaceable(kind) + kinds.is_addressable(kind) <= 1
    assert not any(map(kinds.is_ephemeral, kinds.CONTROL))


@pytest.mark.parametrize(
    ("conditions", "holds"),
    [
        *((text, True) for text in ("", "kind=9", "created_at>99&created_at<101")),
        *((text, False) for text in ("kind=1", "created_at>100", "created_at<100", "kind=09", "kind=9&")),
    ],
)
def test_attestation_conditions(conditions, holds):
    tag = OWNER.attest(AGENT.pubkey, conditions)
    assert owner_of_event(tagged(tag)) == (OWNER.pubkey if holds else None)


def test_an_attestation_is_for_one_other_key():
    tag = OWNER.attest(AGENT.pubkey)
    assert attested_owner(tag, Signer().pubkey, 100) is None
    assert owner_of_event(tagged(tag, tag)) is None
    assert owner_of_event(tagged(AGENT.attest(AGENT.pubkey))) is None
