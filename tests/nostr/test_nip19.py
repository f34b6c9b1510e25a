import random

import pytest

from buzznode.nostr import nip19

# The example in NIP-19.
HEX = "7e7e9c42a91bfef19fa929e5fda1b72e0ebc1a4c1141673e2794234d86addf4e"
NPUB = "npub10elfcs4fr0l0r8af98jlmgdh9c8tcxjvz9qkw038js35mp4dma8qzvjptg"
KEY = bytes.fromhex(HEX)
HINTED = b"\x01\x07ws://ab" + b"\x00\x20" + KEY + b"\x09\x01x"


def test_a_pubkey_is_read_in_every_form():
    assert nip19.npub(HEX) == NPUB
    for text in (HEX, NPUB, nip19.encode("nprofile", HINTED)):
        for form in (text, text.upper(), f" nostr:{text}\n"):
            assert nip19.parse_pubkey(form) == HEX


def test_an_event_id_is_read_in_every_form():
    for text in (HEX.upper(), nip19.encode("note", KEY), "nostr:" + nip19.encode("nevent", HINTED)):
        assert nip19.parse_event_id(text) == HEX
    assert nip19.parse_event_id(NPUB) is None


@pytest.mark.parametrize(
    "text",
    [
        *("", "alice", "npub1", HEX[1:], NPUB + "q", NPUB.replace("elf", "é b")),
        nip19.encode("nsec", KEY),
        nip19.encode("note", KEY),
        nip19.encode("npub", KEY[1:]),
        nip19.encode("nprofile", b"\x00\x21" + KEY),
        nip19.encode("nprofile", b"\x01\x20" + KEY),
    ],
)
def test_anything_else_is_not_a_pubkey(text):
    assert nip19.parse_pubkey(text) is None


def test_one_mistyped_character_is_always_caught():
    for at, char in enumerate(NPUB):
        assert nip19.parse_pubkey(NPUB[:at] + ("x" if char == "q" else "q") + NPUB[at + 1 :]) is None


def test_data_of_any_length_comes_back():
    rng = random.Random(0)
    for length in range(100):
        data = bytes(length % 3) + rng.randbytes(length)
        assert nip19.decode("test", nip19.encode("test", data)) == data
