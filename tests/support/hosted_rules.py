"""What a hosted Buzz relay accepts, stores and shows. Written from its protocol, with none of our code."""

import hashlib
import json
import re
import time
import uuid
from collections import defaultdict

from coincurve import PrivateKey, PublicKeyXOnly

TOO_FAR = "invalid: event timestamp too far from server time"
NOT_A_MEMBER = "restricted: not a channel member"
IN_CHANNEL = {9, 40002, 40003, 40008, 40100, 45001, 45002, 45003, *range(40004, 40008)}
COMMANDS = {9000, 9001, 9002, 9005, 9007, 9008, 9021, 9022}
GLOBAL = {0, 1, 3, 1059, 1984, 10100, 30023, 30030, 30078, 30174, 30175, 30177, 30315, 44200, 10030}
ALLOWED = IN_CHANNEL | COMMANDS | GLOBAL | {5, 7, 9030, 9031, 9032, 9035, 9036, 41010, 41011, 41012}
P_GATED = {1059, 24200, 30622, 44100, 44101, 44200}
WINDOWS = dict.fromkeys([9030, 9031, 9032, 9033, 9035, 9036, 28936], 120) | {24200: 300}
IMETA_KEYS = {"url", "m", "x", "size", "dim", "blurhash", "alt", "thumb", "fallback", "filename"}


class No(Exception):
    """A refusal, with the status that the HTTP bridge gives it."""

    def __init__(self, reason, status=400):
        super().__init__(reason)
        self.status = status


def need(condition, reason, status=400):
    if not condition:
        raise No(reason, status)


def id_of(event):
    fields = [0, *(event[name] for name in ("pubkey", "created_at", "kind", "tags", "content"))]
    return hashlib.sha256(json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()).hexdigest()


def is_signed(pubkey, digest, sig):
    return PublicKeyXOnly(bytes.fromhex(pubkey)).verify(bytes.fromhex(sig), bytes.fromhex(digest))


def is_valid(event):
    return id_of(event) == event["id"] and is_signed(event["pubkey"], event["id"], event["sig"])


def values(event, name):
    return [tag[1] for tag in event["tags"] if tag[0] == name and len(tag) > 1]


def value(event, name):
    return next(iter(values(event, name)), None)


def marked(event, marker):
    return next((tag[1] for tag in event["tags"] if tag[0] == "e" and tag[3:4] == [marker]), None)


def address(event):
    kind = event["kind"]
    if kind in (0, 3) or 10000 <= kind < 20000 or 30000 <= kind < 40000:
        return kind, event["pubkey"], (value(event, "d") or "") if kind >= 30000 else ""
    return None


class Key:
    def __init__(self):
        self._secret = PrivateKey()
        self.pubkey = self._secret.public_key_xonly.format().hex()

    def sign(self, kind, tags, content, at):
        event = {"pubkey": self.pubkey, "created_at": int(at), "kind": kind, "tags": tags, "content": content}
        event["id"] = id_of(event)
        return event | {"sig": self._secret.sign_schnorr(bytes.fromhex(event["id"])).hex()}


class Rules:
    def __init__(self):
        self.key = Key()
        self.origin = ""
        self.skew = 0  # how far its clock is ahead
        self.roster = {}  # `None` admits anyone
        self.admits_agents = True
        self.owners = {}
        self.channels = {}
        self.events = {}  # those that are served, in order of arrival
        self.places = {}  # id -> channel, deleted events included
        self.blobs = {}  # hash -> bytes, type, extension
        self.refusals = []
        self.quotas = {"frames": (50, 5), "events": (60, 60), "agent events": (120, 60), "calls": (300, 60)}
        self._spent = defaultdict(list)

    def now(self):
        return time.time() + self.skew

    def fan_out(self, event):
        """For the server to override."""

    def revoke(self):
        """For the server to override."""

    def spend(self, pubkey, quota):
        limit, seconds = self.quotas[quota]
        spent = self._spent[pubkey, quota] = [
            t for t in self._spent[pubkey, quota] if t > self.now() - seconds
        ]
        if len(spent) >= limit:
            self.refusals.append("rate-limited")
            raise No(
                f"rate-limited: quota exceeded; retry in {int(spent[0] + seconds - self.now()) + 1}s", 429
            )
        spent.append(self.now())

    def admits(self, pubkey, tag):
        if tag and self.admits_agents and tag[0] == "auth" and not tag[2]:
            digest = hashlib.sha256(f"nostr:agent-auth:{pubkey}:".encode()).hexdigest()
            if is_signed(tag[1], digest, tag[3]) and (self.roster is None or tag[1] in self.roster):
                self.owners.setdefault(pubkey, tag[1])
                return True
        return self.roster is None or pubkey in self.roster

    # Reading

    def may_read(self, reader, channel_id):
        channel = self.channels.get(channel_id)
        return bool(channel) and (channel["visibility"] == "open" or reader in channel["members"])

    def check_filter(self, reader, wanted):
        kinds, is_to_reader = wanted.get("kinds"), wanted.get("#p") == [reader]
        if "ids" not in wanted and not is_to_reader:
            gate = "restricted: p-gated events require #p matching your pubkey"
            need(kinds is not None and P_GATED.isdisjoint(kinds), gate, 403)
            gate = "restricted: agent-engram reads require authors=[self] or #p=[self]"
            need(30174 not in kinds or wanted.get("authors") == [reader], gate, 403)

    def matches(self, reader, wanted, event, *, late=True):
        """Without `late`, the conditions that come after the limit are left out."""
        place = self.places[event["id"]]
        if place and not self.may_read(reader, place):
            return False
        is_private = event["kind"] in P_GATED or (event["kind"] == 30174 and event["pubkey"] != reader)
        if late and is_private and reader not in values(event, "p"):
            return False
        for field, name in (("ids", "id"), ("authors", "pubkey"), ("kinds", "kind")):
            if field in wanted and event[name] not in wanted[field]:
                return False
        for field, asked in wanted.items():
            if field[0] == "#" and (late or (len(asked) == 1 and field not in ("#t", "#a"))):
                held = [place] if field == "#h" and place else values(event, field[1])
                if set(asked).isdisjoint(held):
                    return False
        return wanted.get("since", 0) <= event["created_at"] <= wanted.get("until", 2**53)

    def select(self, reader, wanted, page_size, before_id=None):
        self.check_filter(reader, wanted)
        found = [
            event
            for event in self.events.values()
            if self.matches(reader, wanted, event, late=False)
            and not (before_id and event["created_at"] == wanted["until"] and event["id"] <= before_id)
        ]
        found.sort(key=lambda event: (-event["created_at"], event["id"]))
        page = found[: min(wanted.get("limit", page_size), page_size)]
        return [event for event in page if self.matches(reader, wanted, event)]

    # Writing

    def ingest(self, sender, event):
        """The OK's message, or `No`."""
        try:
            return self._ingest(sender, event)
        except No as refusal:
            self.refusals.append(str(refusal))
            raise

    def _ingest(self, sender, event):
        kind, lead = event["kind"], event["created_at"] - self.now()
        need(is_valid(event), "invalid: bad signature")
        need(kind not in (13534, 30622, 39005, 39006, 40901, 40902), "restricted: relay-only kind")
        need(kind not in (44100, 44101), "invalid: membership notifications are relay-signed only")
        need(abs(lead) <= WINDOWS.get(kind, 900) and (kind != 40100 or lead <= 300), TOO_FAR)
        mismatch = "invalid: event pubkey does not match authenticated identity"
        need(event["pubkey"] == sender or kind == 1059, mismatch, 403)
        need(kind in ALLOWED, "restricted: unknown event kind")
        if event["id"] in self.places:
            return "duplicate: already processed" if kind == 41010 else "duplicate:"
        for tag in event["tags"]:
            if tag[0] == "imeta":
                self._check_imeta(dict(item.split(" ", 1) for item in tag[1:]))
        if kind in (9030, 9031, 9032):
            need((self.roster or {}).get(sender) in ("owner", "admin"), "invalid: actor not authorized")
            self.enrol(value(event, "p"), None if kind == 9031 else value(event, "role") or "member")
            return ""
        if kind == 41010:
            return self._open_dm(event)
        if kind == 9007:
            return self._create(event)
        if kind in (5, 7):
            return self._aim(event)
        if kind in GLOBAL or kind in (9035, 9036):
            return self.store(event, None)
        channel = value(event, "h")
        need(channel, "invalid: channel-scoped events must include an h tag")
        self._check_may_post(sender, channel, event)
        return self._command(event, channel) if kind in COMMANDS else self._content(event, channel)

    def store(self, event, channel):
        for old in (
            [e for e in self.events.values() if address(e) == address(event)] if address(event) else []
        ):
            if (-old["created_at"], old["id"]) < (-event["created_at"], event["id"]):
                return "duplicate:"
            del self.events[old["id"]]
        self.events[event["id"]], self.places[event["id"]] = event, channel
        self.fan_out(event)
        return ""

    def _check_imeta(self, fields):
        need(fields.keys() <= IMETA_KEYS, "invalid: disallowed imeta key")
        need(
            fields.keys() >= {"url", "m", "x", "size"}, "invalid: imeta tag must include url, m, x, and size"
        )
        local = re.compile(rf"({re.escape(self.origin)})?/media/{fields['x']}\.([a-z0-9.]+)")
        urls = [local.fullmatch(fields[key]) for key in ("url", "thumb") if key in fields]
        need(all(urls), "invalid: imeta url must be a local /media/ path")
        need(fields["x"] in self.blobs, f"invalid: imeta references nonexistent blob: {fields['x']}")
        data, media_type, extension = self.blobs[fields["x"]]
        agrees = (fields["m"], fields["size"], urls[0][2]) == (media_type, str(len(data)), extension)
        need(agrees, "invalid: imeta does not match the stored blob")

    def _check_may_post(self, sender, channel_id, event):
        need(self.may_read(sender, channel_id), NOT_A_MEMBER)
        channel = self.channels[channel_id]
        need(channel["members"].get(sender) != "guest", "restricted: only members can post in this channel")
        reopens = event["kind"] == 9002 and value(event, "archived") == "false"
        need(
            channel.get("archived") != "true" or reopens or event["kind"] == 9022,
            "invalid: channel is archived",
        )

    def _speaks_for(self, sender, event):
        return event and sender in (event["pubkey"], self.owners.get(event["pubkey"]))

    def _in_channel(self, event_id, channel):
        return self.events.get(event_id) if self.places.get(event_id) == channel else None

    def _content(self, event, channel):
        kind, target = event["kind"], self._in_channel(value(event, "e"), channel)
        if kind == 40003:
            need(
                self._speaks_for(event["pubkey"], target),
                "invalid: edit target not found or not editable by you",
            )
        elif kind == 45002:
            need(target, "invalid: vote target not found")
        elif kind == 40100 and (expected := value(event, "expected-revision")):
            canvases = [
                e["id"] for e in self.events.values() if e["kind"] == kind and self.places[e["id"]] == channel
            ]
            need(expected == ["none", *canvases][-1], "conflict: canvas changed since it was loaded", 409)
        elif parent_id := marked(event, "reply"):
            parent = self._in_channel(parent_id, channel)
            need(parent, "invalid: reply parent not found")
            root = marked(parent, "root") or marked(parent, "reply") or parent_id
            need(
                (marked(event, "root") or parent_id) == root,
                "invalid: root tag does not match thread ancestry",
            )
        return self.store(event, channel)

    def _aim(self, event):
        sender = event["pubkey"]
        if coordinate := value(event, "a"):
            kind, author, name = coordinate.split(":", 2)
            target = next((e for e in self.events.values() if address(e) == (int(kind), author, name)), None)
        else:
            target = self.events.get(values(event, "e")[-1])
        if event["kind"] == 7:
            need(target, "invalid: reaction target event not found")
        else:
            need(
                self._speaks_for(sender, target), "invalid: deletion target not found or not deletable by you"
            )
        if channel := self.places[target["id"]]:
            need(value(event, "h") in (None, channel), "invalid: the target is in another channel")
            self._check_may_post(sender, channel, event)
        if event["kind"] == 5:
            del self.events[target["id"]]
        else:
            same = (7, sender, [target["id"]], event["content"])
            others = ((e["kind"], e["pubkey"], values(e, "e"), e["content"]) for e in self.events.values())
            need(same not in others, "duplicate: reaction already exists", 200)
        return self.store(event, channel)

    def _create(self, event):
        channel, name = value(event, "h"), value(event, "name")
        need(channel not in self.places.values(), "duplicate: channel already exists", 200)
        visibility = value(event, "visibility") or "open"
        taken = {c["name"].casefold() for c in self.channels.values() if c["visibility"] == "open"}
        refusal = f'invalid: an open channel named "{name}" already exists'
        need(visibility != "open" or name.casefold() not in taken, refusal)
        settings = {"name": name, "visibility": visibility, "type": value(event, "channel_type") or "stream"}
        self.channels[channel] = settings | {"members": {}}
        self.store(event, channel)
        self.set_role(channel, event["pubkey"], "owner")
        return ""

    def _open_dm(self, event):
        participants = {event["pubkey"], *values(event, "p")}
        need(2 <= len(participants) <= 9, "invalid: a DM takes 1 to 8 other public keys")
        found = [
            i for i, c in self.channels.items() if c["type"] == "dm" and c["members"].keys() == participants
        ]
        channel = found[0] if found else str(uuid.uuid4())
        self.places[event["id"]] = None
        if not found:
            members = dict.fromkeys(participants, "member")
            self.channels[channel] = {"name": "DM", "visibility": "private", "type": "dm", "members": members}
            for member in participants:
                self.set_role(channel, member, "member")
        return "response:" + json.dumps({"channel_id": channel, "created": not found})

    def _command(self, event, channel_id):
        kind, sender, channel = event["kind"], event["pubkey"], self.channels[channel_id]
        member, is_admin = value(event, "p") or sender, channel["members"].get(sender) in ("owner", "admin")
        settings = {
            n: value(event, n)
            for n in ("name", "about", "topic", "visibility", "archived")
            if values(event, n)
        }
        allowed = {
            9001: is_admin or sender in (member, self.owners.get(member)),
            9002: is_admin or settings.keys() == {"topic"},
            9005: is_admin or self._speaks_for(sender, self._in_channel(value(event, "e"), channel_id)),
            9008: channel["members"].get(sender) == "owner",
        }
        need(allowed.get(kind, True), "invalid: actor not authorized")
        if kind == 9005:
            need(self._in_channel(value(event, "e"), channel_id), "invalid: deletion target not found")
            del self.events[value(event, "e")]
        self.store(event, channel_id)
        if kind in (9000, 9021):
            self.set_role(
                channel_id, member, value(event, "role") or channel["members"].get(member, "member")
            )
        elif kind in (9001, 9022):
            self.set_role(channel_id, member, None)
        elif kind == 9002:
            channel |= settings
            self._describe(channel_id, "settings_changed")
        elif kind == 9008:
            del self.channels[channel_id]  # which withdraws its views, and tells nobody
            self.revoke()
        return ""

    # What the relay signs

    def enrol(self, pubkey, role="member"):
        self.roster = {key: r for key, r in (self.roster | {pubkey: role}).items() if r}
        self._announce(13534, [["-"], *(["member", key, r] for key, r in self.roster.items())], "", None)

    def set_role(self, channel, member, role):
        members = self.channels[channel]["members"]
        self.channels[channel]["members"] = {key: r for key, r in (members | {member: role}).items() if r}
        self._describe(channel, "member_joined" if role else "member_removed")
        tags = [["p", member], ["h", channel], ["nonce", uuid.uuid4().hex]]
        self._announce(44100 if role else 44101, tags, json.dumps({"channel_id": channel}), None)

    def _describe(self, channel_id, what):
        channel = self.channels[channel_id]
        self.revoke()
        tags = [
            ["public" if channel["visibility"] == "open" else "private"],
            ["closed"],
            ["t", channel["type"]],
        ]
        tags += [[name, channel[name]] for name in ("name", "about", "topic", "archived") if name in channel]
        tags += [["hidden"]] * (channel["type"] == "dm")
        members = channel["members"].items()
        admins = [["p", key, role] for key, role in members if role in ("owner", "admin")]
        for kind, its in ((39000, tags), (39001, admins), (39002, [["p", k, "", r] for k, r in members])):
            self._announce(kind, [["d", channel_id], *its], "", channel_id)
        notice = json.dumps({"type": what, "actor": self.key.pubkey, "nonce": uuid.uuid4().hex})
        self._announce(40099, [["h", channel_id]], notice, channel_id)

    def _announce(self, kind, tags, content, channel):
        at = address({"kind": kind, "pubkey": self.key.pubkey, "tags": tags})
        dates = [e["created_at"] + 1 for e in self.events.values() if at and address(e) == at]
        self.store(self.key.sign(kind, tags, content, max([self.now(), *dates])), channel)
