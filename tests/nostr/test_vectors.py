import csv
from hashlib import sha256

import pytest

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import auth, engram, nip44
from buzznode.nostr.attestation import attestation_digest, attested_owner, owner_of_event
from buzznode.nostr.event import encode, parse_event, serialize, signature_holds, verify
from tests.support import vectors

unhex = bytes.fromhex


def verified(fields):
    event = parse_event(encode(fields))
    verify(event)
    return event


def test_bip340():
    rows = list(csv.DictReader(vectors.read("bip340.csv").lower().splitlines()))
    assert len(rows) == 19
    for row in rows:
        holds = signature_holds(row["public key"], unhex(row["message"]), row["signature"])
        assert holds == (row["verification result"] == "true"), row["index"]
        if row["secret key"]:
            assert Signer(unhex(row["secret key"])).pubkey == row["public key"]


def test_nip44_valid():
    valid = vectors.load("nip44.vectors.json")["v2"]["valid"]
    for case in valid["get_conversation_key"]:
        assert nip44.conversation_key(unhex(case["sec1"]), case["pub2"]).hex() == case["conversation_key"]
    for case in valid["get_message_keys"]["keys"]:
        keys = nip44.message_keys(unhex(valid["get_message_keys"]["conversation_key"]), unhex(case["nonce"]))
        assert [key.hex() for key in keys] == [case["chacha_key"], case["chacha_nonce"], case["hmac_key"]]
    for length, padded in valid["calc_padded_len"]:
        assert nip44.padded_length(length) == padded
    for case in valid["encrypt_decrypt"]:
        one, two = Signer(unhex(case["sec1"])), Signer(unhex(case["sec2"]))
        text, payload = case["plaintext"], case["payload"]
        assert nip44.encrypt(unhex(case["conversation_key"]), text, unhex(case["nonce"])) == payload
        assert one.decrypt(two.pubkey, payload) == two.decrypt(one.pubkey, payload) == text
    for case in valid["encrypt_decrypt_long_msg"]:
        key, text = unhex(case["conversation_key"]), case["pattern"] * case["repeat"]
        payload = nip44.encrypt(key, text, unhex(case["nonce"]))
        assert sha256(payload.encode()).hexdigest() == case["payload_sha256"]
        assert nip44.decrypt(key, payload) == text


def test_nip44_invalid():
    invalid = vectors.load("nip44.vectors.json")["v2"]["invalid"]
    for length in invalid["encrypt_msg_lengths"]:
        with pytest.raises(BuzzError):
            nip44.encrypt(bytes(32), "x" * length)
    for case in invalid["get_conversation_key"]:
        with pytest.raises(BuzzError):
            nip44.conversation_key(unhex(case["sec1"]), case["pub2"])
    for case in invalid["decrypt"]:
        cause = {"invalid MAC": "altered", "invalid padding": "padding"}.get(case["note"], "not a NIP-44")
        with pytest.raises(BuzzError, match=cause):
            nip44.decrypt(unhex(case["conversation_key"]), case["payload"])


def test_nip_oa():
    data = vectors.load("nip-oa.json")
    owner, agent = data["owner_pubkey"], data["agent_pubkey"]
    upstream, generated = data["upstream"], data["generated"]
    assert attestation_digest(agent, upstream["conditions"]).hex() == upstream["preimage_sha256"]
    event = verified(upstream["event"])
    assert owner_of_event(event) == owner
    for tag in (upstream["tag"], *generated["valid_tags"]):
        assert attested_owner(tag, agent, event.created_at) == owner
    for case in generated["invalid_tags"]:
        assert attested_owner(case["tag"], agent, event.created_at) is None, case["why"]
    for case in generated["valid_events_without_provenance"]:
        assert owner_of_event(verified(case["event"])) is None, case["why"]


def test_nip_ae():
    data = vectors.load("nip-ae.json")
    agent, owner = Signer(unhex(data["agent_secret"])), Signer(unhex(data["owner_secret"]))
    for slug, d in data["d_tags"].items():
        assert agent.engram_address(owner.pubkey, slug) == owner.engram_address(agent.pubkey, slug) == d
    for case in data["events"]:
        event = verified(case["event"])
        entry = engram.parse_body(owner.decrypt(agent.pubkey, event.content))
        assert engram.encode_body(*entry) == case["body"]
        assert data["d_tags"][entry.slug] == event.tag("d")
        content = nip44.encrypt(unhex(data["conversation_key"]), case["body"], unhex(case["nip44_nonce"]))
        assert agent.sign(event.kind, event.tags, content, event.created_at).id == event.id


def test_events():
    keys, cases = vectors.load("keys.json"), vectors.event_cases()
    assert attested_owner(keys.pop("agent_auth_tag"), keys["agent"]["pubkey"], 0) == keys["owner"]["pubkey"]
    signers = {key["pubkey"]: Signer(unhex(key["secret"])) for key in keys.values()}
    assert len(cases) == 62
    for name, case in cases.items():
        event = verified(case["event"])
        fields = event.kind, event.tags, event.content
        assert signers[event.pubkey].sign(*fields, event.created_at).id == event.id, name
        if "serialized_hex" in case:
            assert serialize(event.pubkey, event.created_at, *fields).hex() == case["serialized_hex"]
        if "plaintext" in case:
            reader = signers[event.tag("p") or event.pubkey]
            assert reader.decrypt(event.pubkey, event.content) == case["plaintext"], name


def test_auth_events():
    cases = vectors.event_cases()
    for name in ("auth", "auth-agent"):
        event = verified(cases[name]["event"])
        auth.check_relay_auth(event, "test-challenge", "ws://127.0.0.1:3000/", event.created_at)

    case = cases["http-auth"]
    event, body = verified(case["event"]), case["body"].encode()
    assert auth.auth_header(event) == case["header"]
    assert auth.check_http_auth(case["header"], "POST", event.tag("u"), body, event.created_at) == event

    case = cases["blossom-upload-auth"]
    event, blob = verified(case["event"]), sha256(case["body"].encode()).hexdigest()
    url = "http://localhost:3000/upload"
    assert auth.check_blossom_auth(auth.auth_header(event), "upload", blob, url, event.created_at) == event
