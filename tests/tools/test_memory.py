from contextlib import suppress

import pytest
import trio

from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from tests.support.tools import caller


async def version(quill, slug, text, **arguments):
    return (await quill("mem_set", slug=slug, text=text, **arguments)).split()[2]


async def test_an_entry_changes_only_from_the_version_that_was_read(quill):
    first = await version(quill, "projects/billing", "Invoices go out monthly")
    assert (
        await quill("mem_get", slug="mem/projects/billing") == f"version: {first}\n\nInvoices go out monthly"
    )
    await quill.refused("mem_set", "already exists", slug="projects/billing", text="x")
    await quill.refused("mem_set", "leave out", slug="new", text="x", expected=first)
    second = await version(quill, "projects/billing", "Invoices go out weekly", expected=first)
    await quill.refused("mem_rm", "has changed", slug="projects/billing", expected=first)
    assert await quill("mem_get") == "mem/projects/billing (22 bytes)"
    assert "weekly" in await quill("mem_get", q="BILLING invoices")
    assert await quill("mem_get", q="invoices monthly") == "No memory matches."
    assert await quill("mem_rm", slug="projects/billing", expected=second) == "deleted mem/projects/billing"
    await quill.refused("mem_get", "no memory", slug="projects/billing")
    await version(quill, "projects/billing", "Back again")


async def test_limits(quill):
    saved = await quill("mem_set", slug="core", text="x" * 10_001)
    assert "Move details" in saved
    await quill.refused("mem_rm", "cannot be deleted", slug="core", expected=saved.split()[2])
    await quill.refused("mem_set", "too long", slug="big", text="x" * 70_000)
    await quill.refused("mem_set", "memory's name", slug="../Up", text="x")
    await quill.refused("mem_set", "give the text", slug="blank")


async def test_of_two_sessions_that_read_one_version_only_one_replaces_it(quill):
    expected, winners = await version(quill, "list", "start"), []

    async def replace(text):
        with suppress(BuzzError):
            await version(quill, "list", text, expected=expected)
            winners.append(text)

    async with trio.open_nursery() as nursery:
        for text in "abc":
            nursery.start_soon(replace, text)
    assert winners == [(await quill("mem_get", slug="list"))[-1]]


async def test_only_the_agent_and_its_owner_can_read_it(node, quill):
    await version(quill, "plan", "classified")
    (stored,) = node.community.log.find(Filter(kinds=[kinds.ENGRAM]))
    assert b"classified" not in stored.json
    assert b"mem/plan" not in stored.json
    assert await (await caller(node, "Anvil"))("mem_get") == "Your memory is empty."

    (entry,) = await node.call("memory.list", agent="Quill")
    assert entry == await node.call("memory.read", agent="Quill", slug="plan")
    assert entry["text"] == "classified"
    await node.call("memory.write", agent="Quill", slug="plan", text="corrected")
    assert (await quill("mem_get", slug="plan")).endswith("corrected")
    with pytest.raises(BuzzError, match="has changed"):
        await node.call("memory.write", agent="Quill", slug="plan", text="stale", expected=entry["version"])
    await node.call("memory.delete", agent="Quill", slug="plan")
    assert await quill("mem_get") == "Your memory is empty."
