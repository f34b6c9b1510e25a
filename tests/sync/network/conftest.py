import pytest

from buzznode.sync import client, reconnection
from buzznode.sync.direct import link as direct
from buzznode.sync.mailbox import link as mailbox


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(reconnection, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(client, "_LAST_WORDS_SECONDS", 0.02)
    monkeypatch.setattr(direct, "ACKNOWLEDGE_SECONDS", 0)
    monkeypatch.setattr(mailbox, "SOON_SECONDS", 0.001)
    monkeypatch.setattr(mailbox, "LATER_SECONDS", 0.01)


@pytest.fixture(autouse=True)
def no_internal_errors(caplog):
    yield
    assert not [record.getMessage() for record in caplog.get_records("call") if record.exc_info]
