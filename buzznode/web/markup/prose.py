"""Markdown, with links for mentions and addresses."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from buzznode.web.markup.code import DIFFS, MAX_HIGHLIGHTED, code

#: A name as it is written after `@`, and the link that it gets.
Mention = tuple[str, str]

_MAX_STEPS = 30_000  # of the parser. 64 KiB of documentation takes about a sixth of that
_LEAST_FENCE = 200  # characters; starting a lexer costs about as much
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_URL = r"\bhttps?://(?:[^\s<>()]|\([^\s<>()]*\))+(?<![.,;:!?'\"*_])"
_OUTSIDE = Markup('<a href="{}" target="_blank" rel="noopener noreferrer">')


class _TooIntricate(Exception):
    pass


def markdown(text: str, mentions: tuple[Mention, ...] = ()) -> Markup:
    """Text that is too intricate to parse quickly is shown as it was written."""
    links = {name.lower(): link for name, link in mentions}
    names = "|".join(map(re.escape, sorted(links, key=len, reverse=True))) or "(?!)"
    env = {
        "links": links,
        "linkable": re.compile(rf"({_URL}|(?<!\w)@(?:{names})(?!\w))", re.IGNORECASE),
        "steps_left": _MAX_STEPS,
        "highlights_left": 2 * MAX_HIGHLIGHTED,
    }
    try:
        return Markup(_parser().render(text, env))
    except _TooIntricate:
        return Markup('<p class="as-written">{}</p>').format(text)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.disable("reference")  # a definition shows nothing, and agents would read what the owner cannot
    parser.validateLink = lambda url: bool(_SAFE_LINK.match(url))  # type: ignore[method-assign]
    parser.block.ruler.before("table", "count", _count, {"alt": ["paragraph", "blockquote", "list"]})
    parser.inline.ruler.before("text", "count", _count)
    rules = {
        **dict.fromkeys(("fence", "code_block"), _fence),
        **dict.fromkeys(("th_open", "td_open"), _cell),
        **dict.fromkeys(("link_open", "link_close"), _link),
        "image": _image,
        "text": _text,
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    parser.render(
        "a", {"steps_left": _MAX_STEPS}
    )  # it compiles its rules on first use, which two threads must not do at once
    return parser


def _count(state: Any, *_: object) -> bool:
    """A rule that is tried before all others and never matches. One step can make many tokens."""
    state.env["steps_left"] -= 1
    if state.env["steps_left"] < len(state.tokens):
        raise _TooIntricate
    return False


def _fence(_: RendererHTML, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    text, language = tokens[at].content, next(iter(tokens[at].info.split()), "")
    env["highlights_left"] -= max(len(text), _LEAST_FENCE)
    return str(code(text, language if env["highlights_left"] > 0 or language in DIFFS else ""))


def _cell(_: RendererHTML, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    """The page's policy forbids the `style` attribute that alignment would get."""
    side = str(tokens[at].attrs.get("style", "left")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">'


def _link(_: RendererHTML, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    env["in_link"] = tokens[at].nesting == 1
    return str(_OUTSIDE.format(tokens[at].attrs["href"])) if env["in_link"] else "</a>"


def _image(_: RendererHTML, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    """A link, since the UI loads nothing from the network."""
    source = tokens[at].attrs["src"]
    label = escape(tokens[at].content or source)
    return str(label if env.get("in_link") else _OUTSIDE.format(source) + label + Markup("</a>"))


def _text(_: RendererHTML, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    text = tokens[at].content
    if env.get("in_link") or not ("@" in text or ":" in text):
        return str(escape(text))
    pieces = env["linkable"].split(text)
    for position in range(1, len(pieces), 2):
        found = pieces[position]
        if not found.startswith("@"):
            pieces[position] = _OUTSIDE.format(found) + found + Markup("</a>")
        elif link := env["links"].get(found[1:].lower()):
            pieces[position] = Markup('<a class="mention" data-pane href="{}">{}</a>').format(link, found)
    return str(Markup().join(pieces))
