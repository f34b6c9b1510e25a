import pytest

from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr.filter import parse_filter

EVENT = Signer(b"\x01" * 32).sign(7, [["e", "one", "two"], ["P", "key"], ["t"]], "+", 100)


@pytest.mark.parametrize(
    ("fields", "matches"),
    [
        ({"unknown": 1, "#long": ["x"]}, True),
        ({"ids": [EVENT.id], "authors": ["x", EVENT.pubkey], "kinds": [7, 9]}, True),
        ({"ids": [EVENT.id[:8]]}, False),
        *(({name: []}, False) for name in ("ids", "authors", "kinds", "#e", "#h")),
        ({"since": 100, "until": 100, "limit": 0}, True),
        ({"since": 101}, False),
        ({"until": 99}, False),
        ({"until": 100, "before_id": "0" * 64}, True),
        ({"until": 100, "before_id": EVENT.id}, False),
        ({"#e": ["one"], "#P": ["key"]}, True),
        ({"#e": ["one"], "#p": ["key"]}, False),
        ({"#e": ["two"]}, False),
        ({"#t": [""]}, False),
        ({"#h": ["general"]}, True),
        ({"#h": ["other"]}, False),
    ],
)
def test_matching(fields, matches):
    assert parse_filter(fields).matches(EVENT, "general") == matches


@pytest.mark.parametrize(
    "value",
    [None, [], {"kinds": 9}, {"kinds": [True]}, {"ids": [1]}, {"since": -1}, {"limit": 1.5}, {"#e": "x"}],
)
def test_a_malformed_filter_is_refused(value):
    with pytest.raises(Refused, match=r"^invalid: "):
        parse_filter(value)
