import random
from itertools import permutations

import pytest
import trio

from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.store import search
from buzznode.store.database import Outcome, StorageError
from buzznode.store.entry import HIDDEN, entry_for
from buzznode.store.log import open_log
from buzznode.store.query import Query
from tests.support.naive import random_entry


async def append(log, *events):
    entries = [entry_for(event, None) for event in events]
    await log.change(lambda transaction: transaction.append(entries))
    return entries


async def outcomes(folder, make_events, owners=()):
    """For each order of arrival, together and one by one: the places of the events that kept their bodies."""
    found = set()
    async with open_log(folder / "log.db") as log:
        for order in permutations(range(len(make_events(Signer(), Signer())))):
            for together in (True, False):
                author, other = Signer(), Signer()
                log.owners = {author.pubkey: other.pubkey} if owners else {}
                events = make_events(author, other)
                arriving = [events[place] for place in order] * 2
                for batch in [arriving] if together else [[event] for event in arriving]:
                    await append(log, *batch)
                found.add(tuple(place for place, event in enumerate(events) if log.get(event.id)))
    return found


@pytest.mark.parametrize("kind", [0, 10002, 30023])
async def test_the_newest_version_wins_and_then_the_lowest_id(tmp_path, kind):
    def versions(author, other):
        tied = [author.sign(kind, [["d", "x"], ["d", str(n)]], "{}", 20) for n in range(2)]
        return [*sorted(tied, key=lambda event: event.id), author.sign(kind, [["d", "x"]], "{}", 10)]

    assert await outcomes(tmp_path, versions) == {(0,)}


async def test_a_replacement_is_dated_after_what_it_replaces(tmp_path):
    author, future = Signer(), 2**33
    async with open_log(tmp_path / "log.db") as log:
        assert 0 < log.next_version_time(author.pubkey, 30023, "x") < future
        await append(log, author.sign(30023, [["d", "x"]], "", future))
        assert log.next_version_time(author.pubkey, 30023, "x") == future + 1


@pytest.mark.parametrize(("by_owner", "kept"), [(False, (0, 1)), (True, (1,))])
async def test_only_the_author_or_their_owner_deletes(tmp_path, by_owner, kept):
    def events(author, other):
        message = author.sign(9, [])
        return [message, other.sign(kinds.DELETION, [["e", message.id]])]

    assert await outcomes(tmp_path, events, by_owner) == {kept}


async def test_a_deleted_message_stays_deleted_and_takes_anyones_edits_with_it(tmp_path):
    def events(agent, owner):
        message = agent.sign(9, [], "text")
        about = [["e", message.id]]
        return [message, owner.sign(kinds.EDIT, about, "new text"), agent.sign(kinds.DELETION, about)]

    assert await outcomes(tmp_path, events, owners=True) == {(2,)}


async def test_deleting_an_address_spares_later_versions(tmp_path):
    def events(author, other):
        notes = [author.sign(30023, [["d", name]], "", at) for name, at in (("old", 10), ("new", 30))]
        addresses = [["a", f"30023:{author.pubkey}:{name}"] for name in ("old", "new")]
        return [*notes, author.sign(kinds.DELETION, addresses, "", 20)]

    assert await outcomes(tmp_path, events) == {(1, 2)}


async def test_deleted_words_leave_the_file_even_from_a_hidden_edit(tmp_path):
    author, path = Signer(), tmp_path / "log.db"
    message = author.sign(9, [], "zebrafish")
    async with open_log(path) as log:
        _, edit = await append(log, message, author.sign(kinds.EDIT, [["e", message.id]], "zebrafish!"))
        assert await log.count([Query(Filter(search="zebrafish"))]) == 2
        await log.change(lambda transaction: transaction.set_state(edit, HIDDEN))
        await append(log, author.sign(kinds.DELETION, [["e", message.id]]))
        assert await log.count([Query(Filter(search="zebrafish"))]) == 0
    assert b"zebrafish" not in path.read_bytes()


async def test_a_full_disk_acknowledges_nothing_and_the_log_recovers(tmp_path):
    async with open_log(tmp_path / "log.db") as log:
        event = Signer().sign(1, [], "x" * 200_000)

        async def submit():
            outcome = Outcome()
            log.append_nowait(entry_for(event, None), outcome.settle)
            return await outcome.wait()

        await log.db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(StorageError, match="is full"):
            await submit()
        assert (log.head, log.get(event.id)) == (0, None)
        await log.db.execute("PRAGMA max_page_count = 1000000")
        assert (await submit()).seq == 1
        assert [entry.event for entry in log.find(Filter(authors=[event.pubkey]))] == [event]


async def test_a_follower_gets_every_entry_once_whether_it_lags_or_keeps_up(tmp_path):
    author, seen = Signer(), []
    events = [author.sign(1, [], str(n)) for n in range(30)]

    async def follow(log):
        position = 0
        while len(seen) < len(events):
            entries, position = await log.after(position)
            seen.extend(entry.event for entry in entries)

    async with open_log(tmp_path / "log.db") as log, trio.open_nursery() as nursery:
        await append(log, *events[:5])
        await append(log, *events[:10])
        nursery.start_soon(follow, log)
        for event in events[10:]:
            await append(log, event)
    assert seen == events


async def test_a_bulk_load_is_indexed_afterwards_in_slices(tmp_path, monkeypatch):
    monkeypatch.setattr("buzznode.store.log.UNINDEXED_ENTRIES", 10)
    entries = [random_entry(random.Random(n), n) for n in range(100)]
    async with open_log(tmp_path / "log.db") as log:
        with log.indexing_later():
            await log.change(lambda transaction: transaction.append(entries))
            assert await log.db.write(search.indexed_upto) == 0
        positions = [await log.db.write(search.indexed_upto) for _ in range(10)]
        assert positions[0] == 20
        assert positions[-1] >= log.head - 10
