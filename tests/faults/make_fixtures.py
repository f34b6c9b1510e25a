"""Make the current format's fixtures: `python -m tests.faults.make_fixtures`. Released ones never change."""

import json
import shutil
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from buzznode.store.formats import NODE, RELAY
from tests.support.community import picture
from tests.support.node import NodeProcess

PASSPHRASE = "made up"


def contents(node):
    """What a user can see of a running node."""
    return {
        "owner": node.call("node.status")["owner"],
        "general": node.texts(),
        "private": node.texts("private"),
        "search": sorted(each["text"] for each in node.call("message.search", text="hive")),
        "media": node.call("audit.check")["media"],
        "agents": [[agent["name"], agent["pubkey"]] for agent in node.call("agent.list")],
        "memory": node.call("memory.read", agent="Echo", slug="core")["text"],
        "teams": [team["name"] for team in node.call("team.list")],
        "wakes": [wake["state"] for wake in node.call("wake.list", recent=True)],
        "interests": [each["id"] for each in node.call("attention.list", agent="Echo")[0]["interests"]],
    }


def _fill(node):
    def send(text, channel="general", **arguments):
        return node.call("message.send", channel=channel, text=text, **arguments)["event"]["id"]

    absent = {"expected_state": "object-v1:absent"}
    timer = {"interest": "bees", "id": "count", "type": "timer", "prompt": "Count.", "interval_secs": 86400}
    steps = [
        {"tool": "interest_set", "args": {"id": "bees", "instructions": "Count them."} | absent},
        {"tool": "watch_add", "args": timer | {"enabled": False} | absent},
        {"tool": "send", "args": {"text": "I will count the hive."}},
    ]
    (node.folder / "script.json").write_text(json.dumps([{"when": "", "steps": steps}]))
    settings = {"name": "Echo", "type": "scripted", "options": {"script": str(node.folder / "script.json")}}
    node.call("agent.add", settings=settings)
    node.call("attention.switch", agent="Echo", on=True)
    node.call("memory.write", agent="Echo", slug="core", text="Bees dance.")
    node.call("team.create", name="crew", members=["Echo"])
    send("@Echo count the bees", wait=True)
    node.call("agent.edit", agent="Echo", settings={"stopped": True, "options": {"script": ""}})
    send("@Echo this one waits")
    node.call("message.edit", message=(edited := send("a draft")), text="the hive, edited 🐝")
    node.call("message.react", message=edited, emoji="👍")
    node.call("message.delete", message=send("deleted"))
    (node.folder / "red.png").write_bytes(picture("PNG"))
    send("a picture", files=[str(node.folder / "red.png")])
    node.call("channel.create", name="private", private=True)
    send("between us", "private")


def main():
    target = Path(__file__).with_name(f"format-{max(NODE.version, RELAY.version)}")
    target.mkdir()
    # A turn's record names its workspace, so the folder has a name that says nothing of this machine.
    folder = Path(tempfile.gettempdir(), "buzznode-fixture")
    with NodeProcess(folder, {"BUZZNODE_PASSPHRASE": PASSPHRASE}) as node:
        node.run("init", "--name", "Ada")
        _fill(node.start())
        node.call("db.export", path=str(target / "export.db"))
        node.call("db.backup", path=str(target / "backup.zip"), passphrase=PASSPHRASE)
        (target / "contents.json").write_text(json.dumps(contents(node), indent=1) + "\n")
    with ZipFile(target / "home.zip", "w", ZIP_DEFLATED) as archive:
        for file in (node.home / "node.db", *sorted((node.home / "communities").rglob("*"))):
            archive.write(file, file.relative_to(node.home))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
