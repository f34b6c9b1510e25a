"""The TLS listener for other machines, bound here to loopback, and its invites."""

import socket
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec.structs import replace

from buzznode.errors import BuzzError
from buzznode.sync import tls
from buzznode.sync.invites import read_invite
from tests.support.node import running_node
from tests.support.peers import accept, history, sync, team_in
from tests.sync.network.test_direct import send_file


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def listen(node, **options):
    options = {"bind": "127.0.0.1", "port": free_port()} | options
    await node.call("peer.listen", **options)
    return options["port"]


async def invite_of(node):
    return read_invite((await node.call("peer.invite"))["link"])


async def test_an_invite_pins_the_certificate_which_survives_a_restart(tmp_path):
    async with team_in(tmp_path) as team:
        bo = await team.node("Bo", serve=False)
        async with running_node(tmp_path / "Ada") as ada:
            await listen(ada)
            await ada.call("member.add", member=bo.owner.pubkey)
            invite, blob = await invite_of(ada), await send_file(ada, 300_000)
        ada = await team.node("Ada")
        await trio.testing.wait_all_tasks_blocked(0.01)
        assert invite.url.startswith("wss://127.0.0.1:")
        for pin, problem in (("0" * 64, "not the one in the invite"), ("", "CERTIFICATE_VERIFY_FAILED")):
            await accept(bo, replace(invite, pin=pin).link)
            assert problem in (await bo.call("sync.once"))[0]["problem"]
        await accept(bo, f" <{invite.link[:70]}\r\n  {invite.link[70:]}>\n")  # as mail would carry it
        await sync(bo)
        assert history(bo) == history(ada) and bo.community.media.get(blob)
        key_line = ada.services.keys.secret("tls certificate").splitlines()[-3].encode()
        for file in filter(lambda path: path.is_file(), ada.services.home.path.rglob("*")):
            assert key_line not in (data := file.read_bytes()) and b"PRIVATE KEY" not in data


async def test_only_the_relay_is_exposed_and_only_under_its_own_names(node):
    port = await listen(node, host="ada.example")
    context = tls.pinned_context((await invite_of(node)).pin)
    token = {"Authorization": f"Bearer {node.services.home.address().token}"}
    async with httpx.AsyncClient(
        base_url=f"https://127.0.0.1:{port}", verify=context, trust_env=False
    ) as http:
        assert 77 in (await http.get("/info")).json()["supported_nips"]
        for method, path in (("GET", "/"), ("POST", "/api/node.status"), ("POST", "/mcp")):
            assert (await http.request(method, path, headers=token)).status_code == 404
        hosts = {f"ada.example:{port}": 200, f"other.example:{port}": 403, "ada.example:1": 403, "[": 403}
        for host, status in hosts.items():
            assert (await http.get("/info", headers={"Host": host})).status_code == status
    await node.call("peer.unlisten")
    with pytest.raises(OSError, match="connect"):
        await trio.open_tcp_stream("127.0.0.1", port)


async def test_the_owners_certificate_is_checked_against_the_systems_authorities(tmp_path, monkeypatch):
    def certificate(name, key, issuer, signer, extension):
        names = [x509.Name.from_rfc4514_string(f"CN={each}") for each in (issuer, name)]
        dates = datetime.now(UTC) - timedelta(1), datetime.now(UTC) + timedelta(1)
        builder = x509.CertificateBuilder(*names, key.public_key(), 1, *dates).add_extension(extension, True)
        for demanded in (  # by Python 3.13
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
            x509.KeyUsage(True, False, False, False, False, key is signer, False, False, False),
        ):
            builder = builder.add_extension(demanded, False)
        return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    root, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    (tmp_path / "root.pem").write_bytes(
        certificate("root", root, "root", root, x509.BasicConstraints(True, 0))
    )
    (tmp_path / "chain.pem").write_bytes(certificate("localhost", key, "root", root, names))
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "key.pem").write_bytes(key.private_bytes(*formats, serialization.NoEncryption()))
    (tmp_path / "locked.pem").write_bytes(
        key.private_bytes(*formats, serialization.BestAvailableEncryption(b"x"))
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    async with team_in(tmp_path) as team:
        ada, options = (
            await team.node("Ada"),
            {"host": "localhost", "certificate": str(tmp_path / "chain.pem")},
        )
        for file, problem in (("none", "cannot read"), ("root", "not a PEM"), ("locked", "password")):
            with pytest.raises(BuzzError, match=problem):
                await listen(ada, key=str(tmp_path / f"{file}.pem"), **options)
        await listen(ada, key=str(tmp_path / "key.pem"), **options)
        assert (await invite_of(ada)).pin == ""
        bo = await team.member(ada, "Bo", serve=False)
        await sync(bo)
        assert history(bo) == history(ada)


async def test_a_door_that_cannot_be_opened_leaves_the_old_one(node):
    assert (await node.call("peer.incoming"))["url"] is None
    port = await listen(node)
    with pytest.raises(BuzzError, match="in use"):
        await listen(node, port=node.services.port)
    for host in ("0.0.0.0", "ada.example:80", "a b", "ada.example/path"):
        with pytest.raises(BuzzError, match="others cannot dial"):
            await listen(node, host=host)
    assert (await node.call("peer.incoming"))["url"] == f"wss://127.0.0.1:{port}"
    await (await trio.open_tcp_stream("127.0.0.1", port)).aclose()


async def test_an_invite_must_be_whole_and_use_tls_beyond_loopback(node):
    invite = await invite_of(node)
    for length in range(9, len(invite.link), 37):
        with pytest.raises(BuzzError, match="damaged or cut short"):
            read_invite(invite.link[:length])
    with pytest.raises(BuzzError, match="must be reached by wss://"):
        await node.call("peer.add", url=replace(invite, url="ws://ada.invalid").link)
