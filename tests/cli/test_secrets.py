"""No secret leaves custody, and a keychain that cannot be read never causes a new identity."""

import base64

import psutil
import trio

from buzznode.custody.signer import secret_of
from buzznode.custody.unlock import open_vault
from buzznode.home import Home
from buzznode.node import open_node
from buzznode.nostr import nip19
from tests.support.node import NodeProcess, on_request, reply

PASSPHRASE = "a made-up passphrase for this test"


def secret_keys(home):
    async def read():
        async with open_node(Home(home), lambda header: open_vault(header, PASSPHRASE)) as node:
            return [secret_of(node.keys.signer(key)) for (key,) in node.db.rows("SELECT pubkey FROM keys")]

    return trio.run(read)


def spellings(secret):
    texts = [secret.hex(), secret.hex().upper(), nip19.encode("nsec", secret)]
    return [secret, base64.b64encode(secret).rstrip(b"="), *(text.encode() for text in texts)]


def test_no_secret_is_in_a_child_a_log_or_the_home(tmp_path):
    env = {"BUZZNODE_PASSPHRASE": PASSPHRASE}
    with NodeProcess(tmp_path, env) as node:
        node.run("init")
        rules = [on_request("fail", {"fail": "no"}), on_request("", {"run": ["env"]}, reply())]
        node.add_agent("Echo", *rules, options=["--permissions", "trusted"])
        node.run("agent", "edit", "Echo", "--api-key", stdin="made-up-api-key")
        node.start().run("send", "general", "@Echo hello", "--wait")
        node.call("message.send", channel="general", text="@Echo fail")
        children = psutil.Process(node.process.pid).children(recursive=True)
        seen = [repr([child.cmdline(), child.environ()]).encode() for child in children]
        seen += [file.read_bytes() for file in node.home.rglob("*") if file.is_file()]
    seen += [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]

    keys = secret_keys(node.home)
    assert (len(keys), bool(children)) == (3, True)  # the owner's, the relay's and the agent's
    forbidden = [PASSPHRASE.encode(), b"made-up-api-key", *(text for key in keys for text in spellings(key))]
    assert [text for text in forbidden if any(text in place for place in seen)] == []
    assert node.home.stat().st_mode & 0o777 == 0o700


def test_a_wrong_passphrase_is_named(node_process):
    node_process.run("init")
    node_process.env["BUZZNODE_PASSPHRASE"] = "another"

    assert "passphrase" in node_process.run("up", "--no-open", status=1).stderr


def test_one_keychain_secret_holds_every_key_and_a_locked_one_changes_nothing(tmp_path, keychain):
    with NodeProcess(
        tmp_path, {"DBUS_SESSION_BUS_ADDRESS": keychain.env["DBUS_SESSION_BUS_ADDRESS"]}
    ) as node:
        del node.env["BUZZNODE_PASSPHRASE"]
        created = node.json("init")
        node.add_agent("Echo", on_request("", reply("pong")))
        assert "pong" in node.run("send", "general", "@Echo ping", "--wait").stdout
        assert (created["protection"], len(keychain.secrets())) == ("keychain", 1)

        keychain.lock()
        assert "keychain" in node.run("up", "--no-open", "--port", 0, status=1).stderr

        keychain.start()
        assert node.json("status")["owner"] == created["owner"]
