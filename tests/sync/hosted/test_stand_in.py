"""The other tests mean something only if the stand-in refuses what a hosted relay does."""

import uuid

import pytest

from buzznode.custody.signer import Signer
from buzznode.sync.client import connect
from tests.support.hosted_rules import TOO_FAR, No

MISSING = "0" * 64
IMETA = ["imeta", "m image/png", f"x {MISSING}", "size 1"]


@pytest.mark.parametrize(
    ("kind", "tags", "age", "reason"),
    [
        (9, [], 905, TOO_FAR),
        (0, [], -905, TOO_FAR),
        (9030, [["p", MISSING]], 125, TOO_FAR),
        (40100, [], -305, TOO_FAR),
        (13534, [], 0, "restricted: relay-only kind"),
        (44100, [], 0, "relay-signed only"),
        (39000, [], 0, "restricted: unknown event kind"),
        (47002, [], 0, "restricted: unknown event kind"),
        (9007, [["name", "other"]], 0, "duplicate: channel already exists"),
        (9007, [["h", str(uuid.UUID(int=1))], ["name", "GENERAL"]], 0, "an open channel named"),
        (9, [["h", str(uuid.UUID(int=1))]], 0, "restricted: not a channel member"),
        (9, [["e", MISSING, "", "reply"]], 0, "reply parent not found"),
        (7, [["e", MISSING]], 0, "reaction target event not found"),
        (40003, [["e", MISSING]], 0, "edit target not found"),
        (5, [["e", MISSING]], 0, "deletion target not found"),
        (40100, [["expected-revision", MISSING]], 0, "conflict: canvas changed"),
        (9, [[*IMETA, f"url http://elsewhere/media/{MISSING}.png"]], 0, "must be a local /media/ path"),
        (9, [[*IMETA, f"url /media/{MISSING}.png"]], 0, "nonexistent blob"),
    ],
)
async def test_refusals(scene, buzz, kind, tags, age, reason):
    with pytest.raises(No, match=reason):
        buzz.write(scene.grace, kind, [*tags, ["h", scene.general]], age=age)


async def test_the_time_is_checked_before_whether_it_is_known(scene, buzz, later):
    event = buzz.events[buzz.say(scene.grace, scene.general, "hello")]
    assert buzz.ingest(scene.grace.pubkey, event) == "duplicate:"
    later(905)
    with pytest.raises(No, match=TOO_FAR):
        buzz.ingest(scene.grace.pubkey, event)


async def test_a_socket_holds_one_identity_and_a_quota(scene, buzz):
    buzz.enrol(scene.ada.pubkey)
    async with connect(buzz.origin.replace("http", "ws"), scene.ada) as relay:
        await relay.authenticate()
        answers = [await relay.publish(Signer().sign(9, [["h", scene.general]])) for _ in range(51)]
    assert "does not match authenticated identity" in answers[0].message
    assert answers[-1].message.startswith("rate-limited: quota exceeded; retry in")
