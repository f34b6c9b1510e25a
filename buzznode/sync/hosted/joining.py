"""Joining a hosted community: by an invite, or by its address for someone who is a member already."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import msgspec

from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.community.replica.control import replica_founding
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import is_hex32
from buzznode.nostr.nip19 import npub
from buzznode.sync.addresses import is_loopback
from buzznode.sync.hosted.bridge import MEMBERSHIP_REQUIRED, Bridge, Identity, open_bridge

_SCHEMES = {"https": "https", "wss": "https", "http": "http", "ws": "http"}
_INVITE_PATH = re.compile(r"/invite/([\w.=-]+)", re.ASCII)
_CLAIM_REFUSALS = {
    "invite_invalid": "this invite is not valid; check that the whole link was copied",
    "invite_expired": "this invite has expired; ask for a new one",
    "invite_exhausted": "this invite has been used up; ask for a new one",
}


class Address(NamedTuple):
    url: str  # the origin
    code: str | None


class _Policy(msgspec.Struct):
    version: str
    terms_markdown: str | None = None
    privacy_markdown: str | None = None
    age_attestation_required: bool = False


class _PolicyReply(msgspec.Struct):
    policy: _Policy | None = None


class _Acceptance(msgspec.Struct):
    receipt: str


def parse_address(text: str) -> Address:
    """From a relay's URL, an invite link, or the app's `buzz://join` link."""
    malformed = BuzzError(f"{text!r} is not a hosted community's address, such as https://host/invite/CODE")
    try:
        parts, code = urlsplit(text.strip().strip("<>")), None
        if parts.scheme == "buzz":
            query = parse_qs(parts.query)
            parts, code = urlsplit(query.get("relay", [""])[0]), query.get("code", [None])[0]
        scheme, host, port = _SCHEMES.get(parts.scheme), parts.hostname, parts.port
    except ValueError:
        raise malformed from None
    invite = _INVITE_PATH.fullmatch(parts.path.rstrip("/"))
    if not scheme or not host or parts.username or (parts.path.strip("/") and not invite):
        raise malformed
    if scheme == "http" and not is_loopback(host):
        raise BuzzError(f"{host} would be reached without encryption; use its https:// address")
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, 443 if scheme == "https" else 80):
        authority += f":{port}"
    return Address(f"{scheme}://{authority}", invite[1] if invite else code)


async def join(
    communities: Communities, owner: Signer, address: Address, *, accept_terms: bool, confirm_age: bool
) -> Community:
    """Its replica, still empty if it is new. Nothing is made here unless the relay admits the owner."""
    me = Identity(owner)
    async with open_bridge(address.url) as bridge:
        key = (await bridge.information()).key
        if not key or not is_hex32(key):
            raise BuzzError(f"{address.url} names no key of its own, so it is not a Buzz relay")
        try:
            await bridge.query(me, {"kinds": [kinds.PROFILE], "authors": [owner.pubkey]})
            is_member = True
        except Refused as refusal:
            if str(refusal) != MEMBERSHIP_REQUIRED:
                raise BuzzError(f"{address.url} refused you: {refusal}") from None
            is_member = False
        if not is_member:
            if not address.code:
                raise BuzzError(
                    f"you are not a member of {address.url}; use an invite link, or have an admin add"
                    f" {npub(owner.pubkey)}"
                )
            await _claim(bridge, me, address.code, accept_terms, confirm_age)
    for community in communities:
        if community.replica and (community.replica.url, community.replica.relay_key) == (address.url, key):
            return community
    return await communities.add(replica_founding(owner, _name_of(address.url), address.url, key))


async def _claim(bridge: Bridge, me: Identity, code: str, accept_terms: bool, confirm_age: bool) -> None:
    claim = {"code": code}
    try:
        if policy := (await bridge.get("/api/join-policy", _PolicyReply)).policy:
            if not accept_terms or (policy.age_attestation_required and not confirm_age):
                raise _terms_needed(bridge.url, policy)
            accepted = claim | {"policy_version": policy.version, "age_confirmed": confirm_age}
            acceptance = await bridge.post(me, "/api/invites/accept-policy", accepted, _Acceptance)
            claim["policy_receipt"] = acceptance.receipt
        await bridge.post(me, "/api/invites/claim", claim, dict[str, object])
    except Refused as refusal:
        raise BuzzError(_CLAIM_REFUSALS.get(str(refusal), f"the invite was refused: {refusal}")) from None


def _terms_needed(url: str, policy: _Policy) -> BuzzError:
    documents = {"terms": policy.terms_markdown, "privacy": policy.privacy_markdown}
    links = " and ".join(f"{url}/api/join-policy/{name}" for name, text in documents.items() if text)
    age = " and, if you are of the age that they require, --confirm-age" * policy.age_attestation_required
    asked = "terms and an age limit" if age else "terms"
    return BuzzError(
        f"this community has {asked}, which you must accept first. Read {links or url}",
        in_terminal=f"then add --accept-terms{age}",
    )


def _name_of(url: str) -> str:
    """Every Buzz relay gives the same name for itself, and its host is what tells communities apart."""
    host = urlsplit(url).hostname or ""
    return host.partition(".")[0] if host[:1].isalpha() and ":" not in host else "hosted"
