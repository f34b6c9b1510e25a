"""Searching messages."""

import re

from markupsafe import Markup, escape

from buzznode.chat import reading
from buzznode.errors import BuzzError
from buzznode.nostr.filter import Filter
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.people import person
from buzznode.web.views.rooms import room

page = Page()
page.commands = lambda visit: [Command("Search messages", "search", {"href": visit.link("/search")}, "/")]

_HITS = 30
_OPERATOR = re.compile(r'(?<!\S)(in|from):(?:"([^"]+)"|(\S+))')
_MARKDOWN = re.compile(r"```\w*|`|\*\*|^#+ ", re.MULTILINE)
_BEFORE, _SHOWN = 80, 320  # characters of an excerpt


@page.get("/search")
async def search(visit: Visit, q: str = "") -> str:
    return visit.render("chat/search.html", q=q)


@page.get("/search/results")
async def results(visit: Visit, q: str = "") -> str:
    me = visit.me
    narrowed = {name: quoted or word for name, quoted, word in _OPERATOR.findall(q)}
    words = _OPERATOR.sub("", q).strip()
    wanted = Filter(search=words, limit=_HITS)
    try:
        wanted.channels = [me.channel(narrowed["in"]).id] if "in" in narrowed else None
        wanted.authors = [me.directory.find(narrowed["from"])] if "from" in narrowed else None
    except BuzzError as error:
        return visit.render("chat/results.html", hits=[], words=words, problem=str(error))
    hits = [
        (
            hit.event,
            person(visit, hit.event.pubkey),
            room(visit, me.channel(hit.channel)),
            _excerpt(hit.text, words),
        )
        for hit in (await reading.search(me, wanted, prefix=True) if words else [])
    ]
    return visit.render("chat/results.html", hits=hits, words=words, problem="")


def _excerpt(text: str, words: str) -> Markup:
    terms = "|".join(re.findall(r"\w+", words)) or "(?!)"
    pattern = re.compile(rf"\b({terms})", re.IGNORECASE)
    text = _MARKDOWN.sub("", text)
    found = pattern.search(text)
    start = max(0, found.start() - _BEFORE) if found else 0
    shown = "…" * (start > 0) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)
    pieces = enumerate(pattern.split(shown))
    return Markup().join(Markup("<mark>{}</mark>").format(s) if at % 2 else escape(s) for at, s in pieces)
