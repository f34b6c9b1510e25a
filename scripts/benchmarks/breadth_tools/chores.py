"""What an owner does now and then: Persona Packs, a backup and its restoring, and a check."""

from tests.support.node import NodeProcess

from .clients import BULK, Clients
from .tour import Scene


def packs(c: Clients, s: Scene) -> None:
    """The first visit installs the ready-made team, and later ones bring it up to date."""
    pack = c.operation("pack.inspect")
    choices = {"*": {"type": "local"}}
    for note, dry_run in (("a dry run", True), ("", False)):
        outline = c.operation("pack.install", note, digest=pack["digest"], choices=choices, dry_run=dry_run)
    assert len(c.operation("pack.show", pack=pack["id"])["agents"]) == len(outline["agents"]) > 0
    c.operation("pack.accept", pack=pack["id"], digest=pack["digest"])
    c.page("/agents/packs", "with one installed")


def back_up_and_check(c: Clients) -> None:
    file, restored = c.node.folder / "backup", NodeProcess(c.node.folder / "restored", command=c.node.command)
    with c.timing(BULK, "db backup"):
        c.node.run("db", "backup", file)
    with c.timing(BULK, "db restore"):
        restored.run("db", "restore", file)
    with c.timing(BULK, "db check"):
        assert c.node.call("audit.check")["events"]
    assert restored.json("channel", "list") == c.node.json("channel", "list")
