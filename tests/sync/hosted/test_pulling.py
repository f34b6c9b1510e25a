"""Joining, history, and live events."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.sync.hosted import history, listening
from buzznode.sync.hosted.joining import parse_address
from tests.support.hosted_buzz import Cut, hosted_buzz
from tests.support.hosted_rules import Key
from tests.support.node import running_node
from tests.sync.hosted.scene import Scene


@pytest.mark.parametrize(
    ("text", "url", "code"),
    [
        ("https://Team.Example.com/invite/v2.a-B_c", "https://team.example.com", "v2.a-B_c"),
        (" <https://team.example.com:443/invite/abc/?utm=x>\r\n", "https://team.example.com", "abc"),
        ("wss://team.example.com:8443/", "https://team.example.com:8443", None),
        ("buzz://join?relay=wss%3A%2F%2Fteam.example.com&code=abc", "https://team.example.com", "abc"),
        ("ws://[::1]:3000", "http://[::1]:3000", None),
    ],
)
def test_addresses(text, url, code):
    assert parse_address(text) == (url, code)


@pytest.mark.parametrize(
    "text", ["", "team", "ftp://a", "https://a:x", "https://a/b", "https://u@a", "http://a.example/invite/c"]
)
def test_bad_addresses(text):
    with pytest.raises(BuzzError, match=r"address"):
        parse_address(text)


async def test_joining_needs_a_good_invite_and_the_owners_own_consent(buzz, tmp_path):
    buzz.policy = {"version": "v3", "terms_markdown": "Be kind.", "age_attestation_required": True}
    consent = {"accept_terms": True, "confirm_age": True}
    async with running_node(tmp_path, serve=False) as node:
        invite = buzz.invite()
        for arguments, problem in [
            ({"url": buzz.origin}, "not a member .* npub1"),
            ({"url": invite}, "join-policy/terms; then add --accept-terms"),
            ({"url": invite, "accept_terms": True}, "--confirm-age"),
            ({"url": invite + "x", **consent}, "not valid"),
            ({"url": buzz.invite(uses=0), **consent}, "used up"),
        ]:
            with pytest.raises(BuzzError, match=problem):
                await node.call("hosted.join", **arguments)
        assert len(list(node.services.communities)) == 1 and not buzz.roster

        peer = await node.call("hosted.join", url=invite, **consent)
        assert (peer["community"], peer["backlog"], peer["problem"]) == ("hosted", 0, "")
        assert [event["content"] for event in buzz.stored(0)] == ['{"display_name":"Ada","name":"Ada"}']
        assert (await node.call("hosted.join", url=invite))["id"] == peer["id"]
        assert len(list(node.services.communities)) == 2


async def test_history_is_whole_though_one_second_fills_many_pages(scene, buzz, monkeypatch):
    buzz.page_size, second = 7, buzz.now() - 100
    monkeypatch.setattr(history, "_GATHERED_EVENTS", 14)
    for n in range(60):
        buzz.ingest(scene.grace.pubkey, scene.grace.sign(9, [["h", scene.general]], f"m{n}", second))
    secret = buzz.channel(scene.grace, "secret", visibility="private")
    buzz.say(scene.grace, secret, "not for Ada")
    async with scene.node() as node:
        assert sorted(await node.texts()) == sorted(buzz.texts(scene.general))
        assert node.community.state.channels.keys() == {scene.general}
        assert node.community.state.roster == {scene.grace.pubkey: "owner", scene.ada.pubkey: "member"}
        assert len(await node.call("message.search", text="m42")) == 1


async def test_an_interrupted_pull_goes_on_from_where_it_was(scene, buzz, later, monkeypatch):
    buzz.page_size, pages = 5, []
    monkeypatch.setattr(history, "_GATHERED_EVENTS", 5)

    def cut_every_fourth_page(path, body, when):
        if when == "before" and b'"#h"' in body:
            pages.append(body)
            if len(pages) % 4 == 0:
                raise Cut

    async with scene.node() as node:
        for n in range(30):
            later(400)
            buzz.say(scene.grace, scene.general, f"m{n}")
        buzz.interfere = cut_every_fourth_page
        assert not await node.services.sync.once(node.link)
        later(2000)
        buzz.say(scene.grace, scene.general, "meanwhile")
        for _ in range(8):
            await node.services.sync.once(node.link)
        assert await node.texts() == buzz.texts()


async def test_an_event_backdated_behind_the_last_pull_is_found(scene, buzz):
    async with scene.node() as node:
        buzz.say(scene.grace, scene.general, "backdated", age=890)
        await node.sync()
        assert await node.texts() == ["backdated"]


async def test_a_channel_closed_during_a_pull_leaves_no_hole(scene, buzz, later):
    async with scene.node() as node:
        vault = buzz.channel(scene.grace, "vault", scene.ada.pubkey, visibility="private")
        await node.sync()
        buzz.say(scene.grace, vault, "easily missed")
        later(5000)

        def remove_her(path, body, when):
            if f'"#h":["{vault}"]'.encode() in body:
                buzz.set_role(vault, scene.ada.pubkey, None if when == "before" else "member")
                if when == "after":
                    buzz.interfere = lambda *request: None

        buzz.interfere = remove_her
        await node.sync()
        await node.sync()
        assert await node.texts("vault") == ["easily missed"]


async def test_edits_deletions_and_moderation_are_followed(scene, buzz, later):
    linus = buzz.person("Linus")
    said = [buzz.say(linus, scene.general, text, age=age) for age, text in enumerate(["c", "b", "a"])]
    async with scene.node() as node:
        ours = await node.send("ours")
        later(5000)
        await node.sync()
        buzz.write(linus, 40003, [["h", scene.general], ["e", said[2]]], "A")
        buzz.write(linus, 5, [["e", said[1]]])
        for message in (said[0], buzz.stored()[-1]["id"]):
            buzz.write(scene.grace, 9005, [["h", scene.general], ["e", message]])
        buzz.enrol(linus.pubkey, None)
        await node.sync()
        assert await node.texts() == ["A"]
        assert node.community.log.get(ours) is None
    async with scene.node() as node:
        assert await node.texts() == ["A"]
        buzz.write(scene.grace, 9008, [["h", scene.general]])
        await node.sync()
        assert not node.community.state.channels


async def test_only_the_pinned_key_describes_channels(scene, buzz):
    async with scene.node() as node:
        forger, ada = Key(), scene.ada.pubkey
        buzz.store(forger.sign(39000, [["d", scene.general], ["name", "mine"]], "", buzz.now() + 99), None)
        buzz.store(forger.sign(13534, [["member", ada, "owner"]], "", buzz.now() + 99), None)
        tampered = scene.grace.sign(9, [["h", scene.general]], "yes", buzz.now()) | {"content": "no"}
        buzz.store(tampered, scene.general)
        await node.sync()
        assert (await node.texts("general"), node.community.state.roster[ada]) == ([], "member")

        await node.send("for the real relay")
        buzz.key = Key()
        assert not await node.services.sync.once(node.link)
        assert "another key" in node.link.peer.problem and "for the real relay" not in buzz.texts()


async def test_a_relay_with_no_roster_admits_whoever_is_there(buzz, tmp_path):
    buzz.roster = None
    grace = buzz.person("Grace")
    buzz.channel(grace, "general")
    async with running_node(tmp_path, Signer(), serve=False) as node:
        await node.call("hosted.join", url=buzz.origin)
        await node.call("channel.add", community="hosted", channel="general", member=node.owner.pubkey)
        members = await node.call("member.list", community="hosted")
        assert sorted(member["name"] for member in members) == ["Ada", "Grace"]


async def test_live_messages_channels_and_removals(scene, buzz):
    async with scene.node(serve=True) as node:
        community = node.community
        message = buzz.say(scene.grace, scene.general, "live")
        await node.eventually(lambda: community.log.get(message))

        vault = buzz.channel(scene.grace, "vault", visibility="private")
        earlier = buzz.say(scene.grace, vault, "before she came")
        buzz.set_role(vault, scene.ada.pubkey, "member")
        await node.eventually(lambda: community.log.get(earlier))
        ours = await node.send("thanks", "vault")
        await node.eventually(lambda: node.delivery(ours) == ("sent", ""))

        buzz.write(scene.grace, 9002, [["h", vault], ["topic", "keys"]])
        linus = buzz.person("Linus")
        await node.eventually(lambda: community.state.channels[vault].topic == "keys")
        await node.eventually(lambda: community.state.admits(linus.pubkey))
        await node.eventually(lambda: community.log.current(linus.pubkey, kinds.PROFILE))

        buzz.set_role(vault, scene.ada.pubkey, None)
        await node.eventually(lambda: vault not in community.state.channels)
        buzz.write(scene.grace, 9008, [["h", scene.general]])
        await node.eventually(lambda: not community.state.channels)
        assert node.link.state == "live"


async def test_many_channels_are_heard_within_the_limit_on_frames(scene, buzz):
    channels = [buzz.channel(scene.grace, f"c{n}") for n in range(55)]
    async with scene.node(serve=True) as node:
        said = [buzz.say(scene.grace, channel, "hello") for channel in channels]
        await node.eventually(lambda: all(map(node.community.log.get, said)))


@pytest.mark.slow
@pytest.mark.parametrize("number", [3, 4])
async def test_channels_past_those_heard_live_are_pulled_at_each_connection(scene, buzz, monkeypatch, number):
    assert listening.MAX_LIVE_CHANNELS == 1000
    monkeypatch.setattr(listening, "MAX_LIVE_CHANNELS", 3)
    channels = [buzz.channel(scene.grace, f"c{n}") for n in range(number - 1)] + [scene.general]
    async with scene.node(serve=True) as node:
        await node.eventually(lambda: node.link.state == "live")
        said = [buzz.say(scene.grace, channel, "hello") for channel in channels]
        await node.eventually(lambda: sum(bool(node.community.log.get(each)) for each in said) >= 3)
        heard = [bool(node.community.log.get(each)) for each in said]
        assert sum(heard) == 3 and heard[-1]  # one that she has joined comes first
    async with scene.node(serve=True) as node:
        await node.eventually(lambda: all(map(node.community.log.get, said)))


async def test_a_limit_on_calls_is_waited_out(scene, buzz):
    buzz.quotas["calls"] = (3, 60)
    buzz.say(scene.grace, scene.general, "slowly")
    async with scene.node() as node:
        assert await node.texts() == ["slowly"] and "rate-limited" in buzz.refusals


@pytest.mark.parametrize(
    ("trouble", "problem"),
    [("database_is_down", "internal server error"), ("needs_federated_login", "HTTP 401")],
)
async def test_a_failed_read_is_not_taken_for_an_empty_one(scene, buzz, later, trouble, problem):
    async with scene.node(serve=True) as node:
        await node.call("peer.pause")
        buzz.say(scene.grace, scene.general, "behind the fault")
        later(5000)
        setattr(buzz, trouble, True)
        await node.call("peer.pause", paused=False)
        assert not await node.services.sync.once(node.link)
        assert problem in node.link.peer.problem and scene.general in node.community.state.channels
        setattr(buzz, trouble, False)
        await node.sync()
        assert await node.texts() == ["behind the fault"]


def self_signed(file):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    return tls


async def test_tls_needs_a_certificate_that_the_system_trusts(tmp_path, monkeypatch):
    async with hosted_buzz(self_signed(tmp_path / "relay.pem")) as buzz:
        scene = Scene(buzz, tmp_path)
        async with running_node(tmp_path / "ada", scene.ada, serve=False) as node:
            with pytest.raises(BuzzError, match="CERTIFICATE_VERIFY_FAILED"):
                await node.call("hosted.join", url=buzz.invite())
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "relay.pem"))
        async with scene.node(serve=True) as node:
            message = buzz.say(scene.grace, scene.general, "sealed")
            await node.eventually(lambda: node.community.log.get(message))
