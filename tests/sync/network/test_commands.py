"""`peer`, `sync` and `status`, as users run them."""

import pytest

from tests.support.node import NodeProcess
from tests.sync.network.test_public import free_port

pytestmark = pytest.mark.slow


def test_joining_by_invite_and_syncing_with_no_node_running(tmp_path):
    with NodeProcess(tmp_path / "ada") as ada, NodeProcess(tmp_path / "bo") as bo:
        ada.run("init", "--name", "Ada")
        bo.run("init", "--name", "Bo")
        ada.start()
        listening = ada.run("peer", "listen", "--bind", "127.0.0.1", "--port", free_port()).stdout
        link = ada.run("peer", "invite", bo.json("status")["npub"]).stdout
        assert "community use Ada" in bo.run("peer", "add", link).stdout
        ada.run("send", "general", "welcome")
        assert "(node, Ada): sent 1, received " in bo.run("sync", "--once").stdout
        assert "welcome" in bo.run("read", "general", "--community", "Ada").stdout
        ada.stop()
        assert "cannot connect" in bo.run("sync", "--once", status=1).stdout
        assert f"{listening.split()[-1]} (node, Ada): stopped, backlog 0; cannot" in bo.run("status").stdout
