"""Searching messages."""

import re
from typing import Annotated

import msgspec
from markupsafe import Markup, escape

from buzznode.chat import reading
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import display_order
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.people import person
from buzznode.web.views.rooms import room

page = Page()
page.commands = lambda visit: [Command("Search messages", "search", {"href": visit.link("/search")}, "/")]

_HITS = 30
_SHORTEST_BEGINNING = 3
_OPERATOR = re.compile(r'(?<!\S)(in|from):(?:"([^"]+)"|(\S+))')
_MARKDOWN = re.compile(r"```\w*|`|\*\*|^#+ ", re.MULTILINE)
_BEFORE, _SHOWN = 80, 320  # characters of an excerpt


@page.get("/search")
async def search(visit: Visit, q: str = "") -> str:
    return visit.render("chat/search.html", q=q)


@page.get("/search/results")
async def results(visit: Visit, q: str = "", count: Annotated[int, msgspec.Meta(ge=1)] = _HITS) -> str:
    me = visit.me
    narrowed = {name: quoted or word for name, quoted, word in _OPERATOR.findall(q)}
    words = _OPERATOR.sub("", q).strip()
    wanted = Filter(search=words, limit=count)
    try:
        wanted.channels = [me.channel(narrowed["in"]).id] if "in" in narrowed else None
        wanted.authors = [me.directory.find(narrowed["from"])] if "from" in narrowed else None
    except BuzzError as error:
        return visit.render("chat/results.html", hits=[], words=words, problem=str(error), more="")
    found = await _latest_matches(me, wanted) if words else []
    hits = [
        (m.event, person(visit, m.event.pubkey), room(visit, me.channel(m.channel)), _excerpt(m.text, words))
        for m in sorted(found, key=lambda message: display_order(message.event), reverse=True)
    ]
    # Matches in the old text of edited messages take up places, so a full page can look a little short.
    more = len(found) > count * 2 // 3 and visit.link("/search/results", q=q, count=count * 2)
    return visit.render("chat/results.html", hits=hits, words=words, problem="", more=more)


async def _latest_matches(me: Member, wanted: Filter) -> list[reading.Message]:
    """Ranking every match, or expanding a common beginning, takes too long in a large history."""
    whole = await reading.search(me, wanted, order="arrival")
    if len(whole) == wanted.limit or len((wanted.search or "").split()[-1]) < _SHORTEST_BEGINNING:
        return whole
    begun = await reading.search(me, wanted, order="arrival", prefix=True)
    return list({message.seq: message for message in whole + begun}.values())


def _excerpt(text: str, words: str) -> Markup:
    terms = "|".join(re.findall(r"\w+", words)) or "(?!)"
    pattern = re.compile(rf"\b({terms})", re.IGNORECASE)
    text = _MARKDOWN.sub("", text)
    found = pattern.search(text)
    start = max(0, found.start() - _BEFORE) if found else 0
    if found and start:
        start = max(start, text.find(" ", start, found.start()) + 1)
    shown = "…" * (start > 0) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)
    pieces = enumerate(pattern.split(shown))
    return Markup().join(Markup("<mark>{}</mark>").format(s) if at % 2 else escape(s) for at, s in pieces)
