"""Random events and filters, and a naive reading of NIP-01 and the read gates to judge them by."""

from hashlib import sha256

from buzznode.nostr.event import Event
from buzznode.store.entry import entry_for

PEOPLE = [digit * 64 for digit in "abcd"]
CHANNELS = ["c1", "c2", "c3"]
TARGETS = [digit * 64 for digit in "012"]
WORDS = ["red", "green", "blue"]
VALUES = {"p": PEOPLE, "P": PEOPLE, "e": TARGETS, "t": ["x", "X", "", "x'y", "a" * 64], "d": ["1", "2", ""]}
KINDS = [1, 7, 9, 9, 9, 1059, 10002, 30023, 30174, 30175, 30300, 40002, 44100]


def random_entry(rng, n):
    kind, channel = rng.choice(KINDS), rng.choice(CHANNELS)
    tags = [[name, rng.choice(VALUES[name]), *rng.sample(TARGETS, 1)] for name in rng.choices([*VALUES], k=3)]
    tags = tags[: rng.randint(0, 3)] + rng.choice([[], [["p"]], [["shared", "true"]], [["pp", PEOPLE[0]]]])
    if rng.random() < 0.3:
        tags += [["e", rng.choice(TARGETS), "", "reply"], ["broadcast", rng.choice("01")]]
    if kind in (9, 40002) or (kind in (1, 30023) and rng.random() < 0.5):
        tags.append(["h", channel])
    elif kind == 7:
        channel = rng.choice([channel, None])  # stored with its target, with no tag
    else:
        tags += [["h", value] for value in rng.sample(CHANNELS, rng.randint(0, 2))]
        channel = None
    content = " ".join(rng.choices(WORDS, k=rng.randint(0, 3)))
    event_id = sha256(b"%d" % n).hexdigest()
    return entry_for(
        Event(event_id, rng.choice(PEOPLE), rng.randint(0, 12), kind, tags, content, "0" * 128), channel
    )


def random_filter(rng, entries):
    def some(values):
        return rng.sample(values, rng.choice([0, 1, 1, 1, 1, 2, 2, 2, 3]))

    sample = [entry.event for entry in rng.sample(entries, 40)]
    ids = [event.id for event in sample]
    options = {f"#{name}": some(values) for name, values in VALUES.items() if rng.random() < 0.5} | {
        "ids": [*ids, ids[0][:8], "not hex"],
        "authors": some([*PEOPLE, "e" * 64]),
        "#h": some([*CHANNELS, "unknown"]),
        "since": rng.randint(0, 8),
        "until": rng.randint(4, 12),
        "before_id": ids[0],
        "limit": rng.randint(0, 12),
        "search": " ".join(rng.sample(WORDS, rng.randint(1, 2))),
    }
    wanted = {name: value for name, value in options.items() if rng.random() < 0.22}
    if rng.random() < 0.15:  # a cursor, as a client takes it from a page's last row
        wanted |= {"until": sample[0].created_at, "before_id": ids[0]}
    return wanted | ({"kinds": some(KINDS)} if rng.random() < 0.5 else {})


def values(event, name):
    return {tag[1] for tag in event.tags if tag[0] == name and len(tag) > 1}


def naive_match(wanted, entry):
    event = entry.event
    held = {"ids": {event.id}, "authors": {event.pubkey}, "kinds": {event.kind}}
    held |= {f"#{name}": values(event, name) for name in VALUES}
    held["#h"] = {entry.channel} if entry.channel else values(event, "h")
    until = wanted.get("until", 99)
    return (
        all(held[name] & set(wanted[name]) for name in held if name in wanted)
        and wanted.get("since", 0) <= event.created_at <= until
        and (event.created_at < until or event.id > wanted.get("before_id", ""))
    )


def naive_search(wanted, event):
    words = set(event.content.split()) if event.kind in (1, 9, 30023, 40002) else set()
    return words >= set(wanted.get("search", "").split())


def naive_top_level(event):
    return all(tag[-1] != "reply" for tag in event.tags) or ["broadcast", "1"] in event.tags


def naive_gate(reader, channels, entry):
    event = entry.event
    wrote, tagged = event.pubkey == reader, reader in values(event, "p")
    allowed = {1059: tagged, 44100: tagged, 30174: wrote or tagged, 30300: wrote}
    allowed[30175] = wrote or ["shared", "true"] in event.tags
    return entry.channel in (None, *channels) and allowed.get(event.kind, True)


def newest_first(entry):
    return -entry.event.created_at, entry.event.id


def current_versions(entries):
    kept = {}
    for entry in sorted(entries, key=newest_first):
        event = entry.event
        d = next((tag[1] for tag in event.tags if tag[0] == "d"), "")
        address = {1: (event.pubkey, event.kind), 3: (event.pubkey, event.kind, d)}
        kept.setdefault(address.get(event.kind // 10000, event.id), entry)
    return list(kept.values())
