import datetime
import os
import ssl
from contextlib import nullcontext

import pytest
import trio
import trio.testing
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route
from wsproto.frame_protocol import FrameProtocol

from buzznode.community.community import founding_event
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.auth import relay_auth_tags
from buzznode.nostr.event import encode
from buzznode.relay import websocket
from buzznode.tasks import running
from buzznode.web.server import listen
from tests.support.community import publish
from tests.support.relay_client import Client, ids, running_relay

HOME = Route("/", lambda request: PlainTextResponse("home"))
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def head(path="/", **headers):
    lines = [f"{name}: {value}\r\n" for name, value in ({"Host": "localhost"} | headers).items()]
    return f"GET {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


async def read_until(stream, marker):
    """Byte by byte, so that nothing after the marker is taken."""
    data = b""
    while not data.endswith(marker):
        byte = await stream.receive_some(1)
        assert byte, data
        data += byte
    return data


async def status_of(site, request):
    async with await trio.open_tcp_stream("127.0.0.1", site.port) as stream:
        await stream.send_all(request)
        return int((await read_until(stream, b"\r\n")).split()[1])


async def bare_member(site, frames):
    """An authenticated socket that reads nothing, and answers no ping, unless the test does."""
    stream = await trio.open_tcp_stream("127.0.0.1", site.port)
    await stream.send_all(head(**UPGRADE))
    challenge = (await read_until(stream, b'"]'))[-66:-2].decode()
    auth = site.owner.sign(kinds.RELAY_AUTH, relay_auth_tags(challenge, "ws://localhost"))
    await stream.send_all(frames.send_data(encode(["AUTH", auth]).decode()))
    await read_until(stream, b'true,""]')
    return stream


async def read_to_end(stream):
    data = b""
    try:
        async for chunk in stream:
            data += chunk
    except trio.BrokenResourceError:
        pass
    return data


async def test_a_busy_port_is_named():
    (listener,) = await listen(0)
    async with listener:
        host, port = listener.socket.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(BuzzError, match=f"port {port}: it is in use"):
            await listen(port)


async def test_foreign_hosts_and_origins_are_refused(tmp_path):
    async with running_relay(tmp_path, routes=[HOME]) as site:
        for host in ("localhost", "LOCALHOST:1", f"127.0.0.1:{site.port}", "[::1]:80"):
            assert await status_of(site, head(Host=host)) == 200
            assert await status_of(site, head(Host=host, Origin=f"http://{host}", **UPGRADE)) == 101
        for host in ("example.test", "localhost.example.test", "127.0.0.1@example.test", "localhost:1.test"):
            assert await status_of(site, head(Host=host)) == 403
            assert await status_of(site, head(Host=host, Origin=f"http://{host}", **UPGRADE)) == 403
            assert await status_of(site, head(Origin=f"https://{host}", **UPGRADE)) == 403
        assert await status_of(site, head(Origin="http://127.0.0.1:1", **UPGRADE)) == 403
        assert await status_of(site, head(Origin="null", **UPGRADE)) == 403
        assert await status_of(site, head(Origin="tauri://localhost", **UPGRADE)) == 101


async def test_each_request_on_a_kept_connection_is_checked_and_may_upgrade(tmp_path):
    async with (
        running_relay(tmp_path, routes=[HOME]) as site,
        await trio.open_tcp_stream("127.0.0.1", site.port) as stream,
    ):
        await stream.send_all(head())
        await read_until(stream, b"home")
        await stream.send_all(head(Host="example.test"))
        assert (await read_until(stream, b"host name")).startswith(b"HTTP/1.1 403")
        await stream.send_all(head(**UPGRADE))
        assert (await read_until(stream, b'["AUTH"')).startswith(b"HTTP/1.1 101")


async def test_broken_requests_and_a_failing_route_do_not_stop_the_server(tmp_path):
    async with running_relay(tmp_path, routes=[HOME, Route("/fail", lambda request: 1 / 0)]) as site:
        assert await status_of(site, b"\x16\x03\x01 not http\r\n\r\n") == 400
        assert await status_of(site, head(Long="x" * 70_000)[:-4]) == 431
        assert await status_of(site, head(**UPGRADE | {"Sec-WebSocket-Version": "7"})) == 426
        assert await status_of(site, head("/c/unknown", **UPGRADE)) == 404
        assert await status_of(site, head("/fail")) == 500
        await (await trio.open_tcp_stream("127.0.0.1", site.port)).aclose()
        assert (await site.http.get("/")).text == "home"


async def test_a_response_streams_and_ends_when_its_client_leaves(tmp_path):
    ended = trio.Event()

    async def chunks():
        try:
            yield b"first"
            await trio.sleep_forever()
        finally:
            ended.set()

    async with running_relay(
        tmp_path, routes=[Route("/", lambda request: StreamingResponse(chunks()))]
    ) as site:
        async with site.http.stream("GET", "/") as response:
            assert (await site.http.get("/info")).status_code == 200
            assert response.status_code == 200
        await ended.wait()


async def test_every_community_has_its_own_address_and_the_first_has_the_root(tmp_path):
    async with running_relay(tmp_path, routes=[HOME]) as site:
        second = await site.communities.add(founding_event(site.owner, "second"))
        first_path, second_path = f"/c/{site.community.id}", f"/c/{second.id}"
        for path, name in (
            ("/", "test"),
            (first_path, "test"),
            (second_path, "second"),
            (second_path + "/", "second"),
        ):
            response = await site.http.get(path, headers={"accept": "application/nostr+json"})
            assert response.headers["content-type"] == "application/nostr+json"
            assert (response.json()["name"], response.json()["self"]) == (name, second.relay.pubkey)
        assert (await site.http.get("/")).text == "home"
        note = await (await site.join(site.owner, path=second_path)).post(1)
        for path, expected in (("", []), (second_path, [note.id])):
            assert ids((await site.call(site.owner, f"{path}/query", [{"kinds": [1]}])).json()) == expected
        assert (await site.call(site.owner, "/c/unknown/query", [])).status_code == 404


async def test_a_public_listener_serves_tls_under_its_own_names(tmp_path):
    key, name, today = ec.generate_private_key(ec.SECP256R1()), x509.Name([]), datetime.datetime.now()
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, today, today).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "tls.pem").write_bytes(certificate.public_bytes(pem) + secret)
    server, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.load_cert_chain(tmp_path / "tls.pem")
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE

    options = {"wrap": lambda tcp: trio.SSLListener(tcp, server), "hosts": lambda host: host != "other.test"}
    async with running_relay(tmp_path, public=True, **options) as site:
        url = f"wss://127.0.0.1:{site.port}"
        with pytest.raises(websocket.SocketClosed, match=r"cannot connect.*certificate"):
            async with websocket.connect(url):
                pass
        async with websocket.connect(url, trusting) as socket:
            client = Client(socket, url, site.owner)
            assert await client.authenticate() == [True, ""]
            await client.post(1)
        for request, status in (
            (head("/info", Host="relay.example.test"), b"200"),
            (head("/info", Host="other.test"), b"403"),
            (head("/", Host="other.test", Upgrade="websocket"), b"403"),
        ):
            stream = await trio.open_ssl_over_tcp_stream("127.0.0.1", site.port, ssl_context=trusting)
            await stream.send_all(request)
            assert (await read_until(stream, b"\r\n")).split()[1] == status
            await trio.aclose_forcefully(stream)


@pytest.mark.parametrize("public", [False, True])
async def test_a_copy_of_a_hosted_relay_is_served_to_this_machine_alone(tmp_path, public):
    async with running_relay(tmp_path, public=public) as site:
        site.community.replica = object()
        for path in ("", f"/c/{site.community.id}"):
            assert (await site.http.get(f"{path}/info")).status_code == (404 if public else 200)
            with pytest.raises(websocket.SocketClosed, match="404") if public else nullcontext():
                async with websocket.connect(site.url + path):
                    pass


async def test_a_refused_upgrade_tells_the_connecting_side_why(tmp_path):
    async with running_relay(tmp_path) as site:
        with pytest.raises(websocket.SocketClosed, match="HTTP 404"):
            await site.open(path="/nowhere")


async def test_frames_may_be_fragmented_split_and_interleaved_with_pings(tmp_path):
    async with running_relay(tmp_path) as site:
        frames = FrameProtocol(client=True, extensions=[])
        async with await bare_member(site, frames) as stream:
            data = frames.send_data('["COUNT","é', fin=False) + frames.ping(b"still there?")
            data += frames.send_data('",{"kinds":[1]}]') + frames.send_data('["COUNT","b",{"kinds":[1]}]')
            data += frames.send_data(b'["COUNT","c",{"kinds":[1]}]')
            for piece in (len(data), 1, 7):
                for start in range(0, len(data), piece):
                    await stream.send_all(data[start : start + piece])
                    await trio.testing.wait_all_tasks_blocked()
                answers = await read_until(stream, b'"c",{"count":0}]')
                assert answers.index('"é"'.encode()) < answers.index(b'"b"')
                assert b"\x8a\x0cstill there?" in answers


@pytest.mark.parametrize(
    "frame",
    [
        b"\x81\x02[]",
        b"\x81\x82\0\0\0\0\xff\xfe",
        b"\x80\x80\0\0\0\0",
        b"\xc1\x80\0\0\0\0",
        b"\x83\x80\0\0\0\0",
    ],
    ids=["unmasked", "not UTF-8", "continues nothing", "reserved bit", "unknown opcode"],
)
async def test_a_broken_frame_closes_its_own_socket_only(tmp_path, frame, caplog):
    async with running_relay(tmp_path) as site:
        other = await site.join(site.owner)
        async with await bare_member(site, FrameProtocol(client=True, extensions=[])) as stream:
            await stream.send_all(frame)
            closing = await read_to_end(stream)
        assert (closing[0], int.from_bytes(closing[2:4])) in ((0x88, 1002), (0x88, 1007))
        await other.post(1)
    assert caplog.text == ""


async def test_a_client_that_answers_no_ping_is_dropped(tmp_path, mock_clock):
    async with running_relay(tmp_path) as site:
        alive = await site.join(site.owner)
        async with await bare_member(site, FrameProtocol(client=True, extensions=[])) as stream:
            mock_clock.jump(websocket.PING_SECONDS)
            assert (await stream.receive_some())[0] == 0x89
            for _ in range(2):  # by the second answer, both ends have had their pongs
                await alive.count({"kinds": [1]})
            mock_clock.jump(websocket.PONG_SECONDS)
            assert await read_to_end(stream) == b""
        await alive.post(1)


async def test_a_slow_reader_is_dropped_and_delays_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr("buzznode.relay.outbox.MAX_UNSENT_BYTES", 2**20)
    async with running_relay(tmp_path) as site:
        frames, quick = FrameProtocol(client=True, extensions=[]), await site.join(site.owner)
        await quick.subscribe("s", {"kinds": [20100]})
        async with await bare_member(site, frames) as slow:
            for name in range(10):
                await slow.send_all(frames.send_data(f'["REQ","{name}",{{"kinds":[20100]}}]'))
            await read_until(slow, b'["EOSE","9"]')
            for _ in range(20):
                event = await publish(site.community, site.owner, 20100, [], os.urandom(100_000).hex())
                assert ids(await quick.expect("EVENT", "s")) == [event.id]
            assert event.id.encode() not in await read_to_end(slow)


async def test_stopping_tells_sockets_to_reconnect_and_waits_for_no_stalled_download(tmp_path):
    big = Route("/", lambda request: PlainTextResponse("x" * 2**25))
    async with running_relay(tmp_path, routes=[big]) as site:
        stream = await bare_member(site, frames := FrameProtocol(client=True, extensions=[]))
        stalled = await trio.open_tcp_stream("127.0.0.1", site.port)
        await stalled.send_all(head())
        await read_until(stalled, b"xxx")
    async with stream, stalled:
        frames.receive_bytes(await read_to_end(stream))
        assert [frame.payload[0] for frame in frames.received_frames()] == [1012]


async def test_a_flood_of_tiny_frames_leaves_the_event_loop_to_others():
    near, far = trio.testing.memory_stream_pair()
    frames, ticks = FrameProtocol(client=True, extensions=[]), 0

    async def tick():
        nonlocal ticks
        while True:
            await trio.lowlevel.checkpoint()
            ticks += 1

    async with websocket.accept(near, head(**UPGRADE)) as socket, running(tick):
        pieces = [frames.send_data("x", fin=False) for _ in range(500)]
        await far.send_all(b"".join(pieces) + frames.send_data(""))
        assert await socket.receive() == b"x" * 500
        assert ticks > 250
        await far.aclose()
