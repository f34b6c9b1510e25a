from base64 import urlsafe_b64encode

import pytest
from msgspec.structs import replace

from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import auth, kinds
from buzznode.nostr.event import encode

NOW, SIGNER, BLOB = 1_800_000_000, Signer(), "ab" * 32
RELAY, URL = "ws://localhost:3000", "http://localhost:3000/query?a=1"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("ws://LocalHost:3000/", "ws://127.0.0.1:3000", True),
        ("http://[::1]/a/", "http://localhost:80/a", True),
        ("wss://a.example", "ws://a.example", False),
        ("ws://a.example:1", "ws://a.example:2", False),
        ("http://a.example/A", "http://a.example/a", False),
        ("ws://localhost@a.example", "ws://localhost", False),
        ("ws://a.example:x", "ws://a.example:x", False),
        ("ws://[", "ws://[", False),
        ("", "", False),
    ],
)
def test_urls_compare(one, other, same):
    assert auth.same_url(one, other) == same


def test_relay_auth():
    tags = auth.relay_auth_tags("c", RELAY)
    good = SIGNER.sign(kinds.RELAY_AUTH, tags, "", NOW)
    for now in (NOW - 120, NOW + 120):
        auth.check_relay_auth(good, "c", RELAY, now)
    for arguments in (
        (good, "d", RELAY, NOW),
        (good, "c", "ws://localhost:3001", NOW),
        (good, "c", RELAY, NOW + 121),
        (good, "c", RELAY, NOW - 121),
        (replace(good, pubkey=Signer().pubkey), "c", RELAY, NOW),
        (SIGNER.sign(kinds.MESSAGE, tags, "", NOW), "c", RELAY, NOW),
    ):
        with pytest.raises(Refused, match=r"^auth-required: verification failed$"):
            auth.check_relay_auth(*arguments)


def test_http_auth():
    tags = auth.http_auth_tags("POST", URL, b"[]")
    assert tags != auth.http_auth_tags("POST", URL, b"[]")
    event = SIGNER.sign(kinds.HTTP_AUTH, tags, "", NOW)
    good = {"header": auth.auth_header(event), "method": "post", "url": URL, "body": b"[]", "now": NOW + 60}
    assert auth.check_http_auth(**good) == event
    bodiless = SIGNER.sign(kinds.HTTP_AUTH, tags[:2], "", NOW)
    assert auth.check_http_auth(**good | {"header": auth.auth_header(bodiless)}) == bodiless
    for change, cause in (
        ({"header": None}, "^missing Nostr auth$"),
        ({"header": "Bearer abc"}, "^missing Nostr auth$"),
        ({"header": "Nostr é"}, "base64"),
        ({"header": "Nostr e30"}, "base64"),
        ({"header": auth.auth_header(replace(event, content="x"))}, "signature"),
        ({"header": auth.auth_header(SIGNER.sign(kinds.MESSAGE, tags, "", NOW))}, "kind"),
        ({"method": "GET"}, "method"),
        ({"url": URL + "0"}, "URL"),
        ({"body": b"{}"}, "body"),
        ({"now": NOW + 61}, "clock"),
        ({"now": NOW - 61}, "clock"),
    ):
        with pytest.raises(Refused, match=cause):
            auth.check_http_auth(**good | change)


def blossom(verb="upload", content="Upload ???>>>", age=0, **changes):
    tags = dict(auth.blossom_auth_tags(verb, BLOB, URL, NOW)) | changes
    event = SIGNER.sign(kinds.BLOSSOM_AUTH, [[*tag] for tag in tags.items() if tag[1]], content, NOW - age)
    header = "Nostr " + urlsafe_b64encode(encode(event)).decode().rstrip("=")
    return auth.check_blossom_auth(header, verb, BLOB, "http://127.0.0.1:3000/upload", NOW)


@pytest.mark.parametrize(
    "changes",
    [{}, {"age": 600}, {"age": -5}, {"server": None}, {"server": URL}, {"verb": "get", "x": None}],
)
def test_blossom_auth_holds(changes):
    assert blossom(**changes).pubkey == SIGNER.pubkey


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"content": ""}, "content"),
        ({"t": "get"}, "not for upload"),
        ({"age": 601}, "old"),
        ({"age": -6}, "ahead"),
        ({"expiration": str(NOW)}, "expired"),
        ({"expiration": None}, "expiration"),
        ({"expiration": "²"}, "expiration"),
        ({"server": "a.example"}, "server"),
        ({"x": None}, "file"),
        ({"verb": "get", "x": "cd" * 32}, "file"),
        ({"verb": "get", "x": None, "server": None}, "file"),
    ],
)
def test_blossom_auth_fails(changes, cause):
    with pytest.raises(Refused, match=cause):
        blossom(**changes)
