import json
import random
import struct
import time
from contextlib import asynccontextmanager
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import httpx
import pytest
from PIL import Image
from starlette.applications import Starlette
from starlette.routing import Mount

from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.auth import auth_header, blossom_auth_tags
from buzznode.relay import blossom
from buzznode.relay.rates import Rates
from tests.support.community import create_channel, enrol, picture, publish, scratch_community

ORIGIN = "https://relay.test"


def video(name):
    """One second of red, 32x16, from ffmpeg."""
    return (Path(__file__).parent / "videos" / f"{name}.mp4").read_bytes()


def lasting(seconds):
    data = video("plain")
    at = data.index(b"mvhd") + 16
    return data[:at] + struct.pack(">II", 1, seconds) + data[at + 8 :]


def credentials(signer, verb, blob):
    event = signer.sign(kinds.BLOSSOM_AUTH, blossom_auth_tags(verb, blob, ORIGIN, time.time()), "Media")
    return {"Authorization": auth_header(event), "X-SHA-256": blob}


class Body(httpx.AsyncByteStream):
    """Sent in pieces. Unlike httpx's own generator, it may be left unfinished."""

    def __init__(self, data):
        self._file = BytesIO(data)

    def __aiter__(self):
        return self

    async def __anext__(self):
        if piece := self._file.read(2**20 if self._file.tell() else 3):
            return piece
        raise StopAsyncIteration


class Client:
    def __init__(self, community, http):
        self.community, self.http = community, http

    async def put(self, signer, data, path="/upload", **headers):
        signed = credentials(signer, "upload", sha256(data).hexdigest())
        return await self.http.send(
            httpx.Request(
                "PUT", ORIGIN + path, headers=signed | {"Host": "relay.test"} | headers, stream=Body(data)
            )
        )

    async def get(self, signer, url, method="GET", **headers):
        signed = credentials(signer, "get", url.rpartition("/")[2][:64])
        return await self.http.request(method, url, headers=signed | headers)

    def files(self):
        return [path for path in self.community.media.folder.rglob("*") if path.is_file()]


@asynccontextmanager
async def serving(folder):
    async with scratch_community(folder) as community:
        routes = blossom.routes(lambda request: community, Rates())
        app = Starlette(routes=[*routes, Mount("/c/{community}", routes=routes)])
        transport = httpx.ASGITransport(lambda scope, *rest: app(scope | {"state": {"public": False}}, *rest))
        async with httpx.AsyncClient(transport=transport, base_url=ORIGIN) as http:
            yield Client(community, http), community.owner


async def test_an_image_is_uploaded_linked_and_served_to_the_links_readers(tmp_path):
    async with serving(tmp_path) as (client, owner):
        community, data = client.community, picture("PNG")
        insider, outsider = await enrol(community), await enrol(community)
        blob = (await client.put(owner, data)).json()
        url = f"{ORIGIN}/media/{sha256(data).hexdigest()}"
        assert (blob["url"], blob["thumb"]) == (f"{url}.png", f"{url}.thumb.jpg")
        assert (blob["type"], blob["size"], blob["dim"]) == ("image/png", len(data), "40x20")
        assert (await client.put(owner, data, "/media/upload")).json() == blob
        assert (await client.get(insider, url)).status_code == 404

        channel = await create_channel(community, owner, "plans", insider, visibility="private")
        imeta = ["imeta", f"url {url}.png", "m image/png", f"x {blob['sha256']}", f"size {len(data)}"]
        await publish(community, owner, kinds.MESSAGE, [["h", channel], [*imeta, f"thumb {blob['thumb']}"]])
        for address in (url, blob["url"]):
            response = await client.get(insider, address)
            assert (response.content, response.headers["content-disposition"]) == (data, "inline")
        thumbnail = Image.open(BytesIO((await client.get(insider, blob["thumb"])).content))
        assert (thumbnail.format, thumbnail.size) == ("JPEG", (40, 20))
        head = await client.get(insider, url, "HEAD")
        assert (head.content, head.headers["content-length"]) == (b"", str(len(data)))
        for address in (url, blob["url"], blob["thumb"]):
            assert (await client.get(outsider, address)).status_code == 404
            assert (await client.get(Signer(), address)).status_code == 403
            assert (await client.http.get(address)).status_code == 401
        assert (await client.get(insider, f"{url}.html")).status_code == 404


async def test_a_further_community_keeps_its_prefix(tmp_path):
    async with serving(tmp_path) as (client, owner):
        prefix = f"/c/{client.community.id}"
        blob = (await client.put(owner, b"data", f"{prefix}/upload")).json()
        assert blob["url"] == f"{ORIGIN}{prefix}/media/{blob['sha256']}.bin"
        imeta = ["imeta", f"url {blob['url']}", f"m {blob['type']}", f"x {blob['sha256']}", "size 4"]
        await publish(client.community, owner, 1, [imeta])
        assert (await client.get(await enrol(client.community), blob["url"])).content == b"data"


async def test_markup_is_served_as_a_download_that_cannot_run(tmp_path):
    async with serving(tmp_path) as (client, owner):
        blob = (await client.put(owner, b"<html><script>alert(1)</script>")).json()
        headers = (await client.get(owner, blob["url"])).headers
    assert (headers["content-type"], headers["content-disposition"]) == (
        "application/octet-stream",
        "attachment",
    )
    assert (headers["x-content-type-options"], headers["content-security-policy"]) == (
        "nosniff",
        "default-src 'none'",
    )


async def test_one_range_of_bounded_length(tmp_path, monkeypatch):
    monkeypatch.setattr(blossom, "MAX_RANGE_BYTES", 4)
    async with serving(tmp_path) as (client, owner):
        url = (await client.put(owner, b"0123456789")).json()["url"]
        for asked, status, body in (
            ("bytes=1-2", 206, b"12"),
            ("bytes=2-", 206, b"2345"),
            ("bytes=8-99", 206, b"89"),
            ("bytes=-3", 206, b"789"),
            ("bytes=10-", 416, b""),
            ("bytes=0-1,4-5", 200, b"0123456789"),
            ("bytes=5-2", 200, b"0123456789"),
            ("nonsense", 200, b"0123456789"),
        ):
            response = await client.get(owner, url, Range=asked)
            assert (response.status_code, response.content) == (status, body), asked


async def test_a_video_is_measured(tmp_path):
    async with serving(tmp_path) as (client, owner):
        blob = (await client.put(owner, video("plain"))).json()
    assert (blob["type"], blob["dim"], blob["duration"]) == ("video/mp4", "32x16", 1.0)


REFUSED = {
    "metadata": (picture("JPEG", comment="here"), 422, "metadata"),
    "cut image": (picture("JPEG")[:200], 422, "damaged"),
    "vast image": (b"GIF89a\xff\xff\xff\xff" + picture("GIF")[10:], 422, "pixels"),
    "empty": (b"", 422, "empty"),
    "large gif": (b"GIF89a" + bytes(10 * 2**20), 413, "too large"),
    "located video": (video("located"), 422, "metadata"),
    "slow video": (video("index-last"), 422, "fast-start"),
    "long video": (lasting(601), 422, "at most 600 s"),
    "cut video": (video("plain")[:500], 422, "damaged"),
    "codec": (video("mpeg4"), 415, "H.264"),
    "heic": (b"\0\0\0\x10ftypheic\0\0\0\0", 415, "must be MP4"),
}


@pytest.mark.parametrize("name", REFUSED)
async def test_bad_media_is_refused_and_leaves_nothing(tmp_path, name):
    data, status, reason = REFUSED[name]
    async with serving(tmp_path) as (client, owner):
        response = await client.put(owner, data)
        assert (response.status_code, client.files()) == (status, [])
        assert reason in response.json()["error"]


async def test_corrupted_media_gets_an_answer(tmp_path):
    rng = random.Random(1)
    async with serving(tmp_path) as (client, owner):
        for sample in [video("plain"), *map(picture, ("PNG", "JPEG", "GIF", "WEBP"))] * 12:
            data = bytearray(sample)
            for _ in range(3):
                data[rng.randrange(12, len(data))] = rng.randrange(256)
            assert (await client.put(owner, bytes(data))).status_code in (200, 415, 422)


async def test_an_upload_needs_a_members_word_for_those_very_bytes(tmp_path):
    async with serving(tmp_path) as (client, owner):
        other, agent = sha256(b"other").hexdigest(), Signer()
        for headers in (
            {"Authorization": ""},
            {"X-SHA-256": ""},
            {"x-auth-tag": "{"},
            credentials(owner, "get", sha256(b"data").hexdigest()),
            credentials(owner, "upload", other),
        ):
            assert (await client.put(owner, b"data", **headers)).status_code == 401
        assert (await client.put(owner, b"data", **{"Content-Length": str(2**40)})).status_code == 413
        assert (await client.put(agent, b"data")).status_code == 403
        assert client.files() == []
        attested = {"x-auth-tag": json.dumps(owner.attest(agent.pubkey))}
        assert (await client.put(agent, b"data", **attested)).status_code == 200
