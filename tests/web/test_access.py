"""Who may use the UI's routes."""

import re

import httpx
import pytest

from buzznode.errors import BuzzError
from buzznode.web import sessions
from buzznode.web.pages import pages

FRAME_ROUTES = [("POST", "/api/channel.list"), ("GET", "/live")]
OPEN_ROUTES = [
    ("GET", "/sign-in"),
    ("GET", "/static/x/all.css"),
    ("GET", "/info"),
    ("POST", "/query"),
    ("POST", "/mcp"),
]


def page_routes():
    patterns = ((route.method, route.pattern.pattern) for page in pages() for route in page.routes)
    return [
        (method, re.sub(r"\(\?P<\w+>[^)]*\)", "1", pattern.strip("^$")).replace("\\", ""))
        for method, pattern in patterns
    ]


@pytest.fixture
def client(site):
    with httpx.Client(base_url=site.url, trust_env=False) as made:
        yield made


def sign_in(site, client):
    response = client.get(site.call("session.link"))
    client.headers[sessions.KEY_HEADER] = re.search(r'data-key="(.*?)"', response.text)[1]
    return response


def test_a_link_works_once_and_not_for_long(site, client, monkeypatch):
    assert client.get("/").status_code == 401
    link = site.call("session.link")
    assert client.get(link, headers={"Sec-Purpose": "prefetch"}).status_code == 503
    response = client.get(link)
    assert {"HttpOnly", "SameSite=strict"} <= set(response.headers["set-cookie"].split("; "))
    assert (
        "default-src 'none'; script-src 'self'; style-src 'self';"
        in response.headers["content-security-policy"]
    )
    assert client.get("/").status_code == 200
    client.cookies.clear()
    assert client.get(link).status_code == 401
    monkeypatch.setattr(sessions, "LINK_SECONDS", -1)
    assert client.get(site.call("session.link")).status_code == 401
    with pytest.raises(BuzzError, match="not a path"):
        site.call("session.link", path="//elsewhere.example")


def test_the_cookie_or_the_key_alone_opens_nothing(site, client):
    site.send("a secret")
    sign_in(site, client)
    chat = f"/chat/{site.general}"
    assert "a secret" in client.get(chat).text
    key = client.headers.pop(sessions.KEY_HEADER)
    assert "a secret" not in client.get(chat).text
    for method, path in FRAME_ROUTES:
        assert client.request(method, path).status_code == 401
    client.cookies.clear()
    for method, path in FRAME_ROUTES + page_routes():
        assert client.request(method, path, headers={sessions.KEY_HEADER: key}).status_code == 401, path


def test_a_foreign_origin_or_host_is_refused_on_every_route(site, client):
    sign_in(site, client)
    assert client.post("/api/channel.list", headers={"Origin": site.url}).status_code == 200
    origins = ["https://elsewhere.example", f"http://127.0.0.1:{site.port + 1}", "null"]
    foreign = [{"Host": f"elsewhere.example:{site.port}"}, *({"Origin": origin} for origin in origins)]
    for method, path in FRAME_ROUTES + OPEN_ROUTES + page_routes():
        for headers in foreign:
            assert client.request(method, path, headers=headers).status_code == 403, (path, headers)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "bWFkZSB1cCBmb3IgdGVzdA=="
    for headers in foreign[:2]:
        assert client.get("/", headers=upgrade | headers).status_code == 403
    # An image on another port's page sends the cookie, and no Origin.
    assert client.get("/files/media/1", headers={"Sec-Fetch-Site": "same-site"}).status_code == 401


def test_signing_out_ends_the_session_and_its_stream(site, client):
    sign_in(site, client)
    with client.stream("GET", "/live") as stream:
        lines = stream.iter_lines()
        assert "version" in next(lines)
        site.call("session.end")
        site.send("too late")
        assert not any("message" in line for line in lines)
    assert client.post("/api/channel.list").status_code == 401
