"""Other people's text as HTML: Markdown, highlighted code and diffs. Markup in it stays text."""

import json
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

#: A name as it is written after `@`, and the link that it gets.
Mention = tuple[str, str]

_MAX_HIGHLIGHTED = 8000  # characters; lexers are regular expressions, and they run on the node's one thread
_MAX_LINE = 400
_SHORT = 4096  # characters; few longer texts are kept
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_URL = r"\bhttps?://(?:[^\s<>()]|\([^\s<>()]*\))+(?<![.,;:!?'\"*_])"
_DIFF_HEADERS = ("diff ", "index ", "--- ", "+++ ")
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}
_OUTSIDE = Markup('<a href="{}" target="_blank" rel="noopener noreferrer">')


def markdown(text: str, mentions: tuple[Mention, ...] = ()) -> Markup:
    return (_short_markdown if len(text) <= _SHORT else _long_markdown)(text, mentions)


def code(text: str, language: str = "") -> Markup:
    if language in ("diff", "patch"):
        return diff(text)
    return Markup('<pre class="code" tabindex="0"><code>{}</code></pre>').format(_highlighted(text, language))


def diff(text: str) -> Markup:
    lines = Markup().join(
        Markup('<span class="{}">{}\n</span>').format(_diff_class(line), line)
        for line in text.removesuffix("\n").split("\n")
    )
    return Markup('<pre class="code diff" tabindex="0"><code>{}</code></pre>').format(lines)


def visible(text: str) -> str:
    """For what the owner is asked to approve: characters that would hide or reorder it are spelled out."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def says_more(detail: str) -> bool:
    """Whether a command's raw arguments hold anything besides the command, its folder and a caption."""
    try:
        return bool(json.loads(detail or "{}").keys() - {"command", "cwd", "workdir", "description"})
    except (ValueError, AttributeError, RecursionError):
        return True


def _diff_class(line: str) -> str:
    return "heading" if line.startswith(_DIFF_HEADERS) else _DIFF_LINES.get(line[:1], "same")


def _highlighted(text: str, language: str) -> Markup:
    if not language or len(text) > _MAX_HIGHLIGHTED or max(map(len, text.split("\n"))) > _MAX_LINE:
        return escape(text)
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter

    lexer = _lexer(language.lower())
    return Markup(highlight(text, lexer, HtmlFormatter(nowrap=True))) if lexer else escape(text)


@lru_cache(64)
def _lexer(language: str) -> Any:
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asking for an unknown name would search every installed package for plugins.
    is_known = any(language in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    return get_lexer_by_name(language, stripnl=False) if is_known else None


def _markdown(text: str, mentions: tuple[Mention, ...]) -> Markup:
    return Markup(_parser().render(text, {"mentions": mentions}))


_short_markdown, _long_markdown = lru_cache(1024)(_markdown), lru_cache(64)(_markdown)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.disable("reference")  # a definition shows nothing, and agents would read what the owner cannot
    parser.validateLink = lambda url: bool(_SAFE_LINK.match(url))  # type: ignore[method-assign]
    rules = {
        **dict.fromkeys(("fence", "code_block"), _fence),
        **dict.fromkeys(("th_open", "td_open"), _cell),
        **dict.fromkeys(("link_open", "link_close"), _link),
        "image": _image,
        "text": _text,
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


def _fence(_: RendererHTML, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    return str(code(tokens[at].content, next(iter(tokens[at].info.split()), "")))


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
    links = {name.lower(): link for name, link in env["mentions"]}
    names = "|".join(map(re.escape, sorted(links, key=len, reverse=True))) or "(?!)"
    pieces = re.split(rf"({_URL}|(?<!\w)@(?:{names})(?!\w))", text, flags=re.IGNORECASE)
    for position in range(1, len(pieces), 2):
        found = pieces[position]
        if not found.startswith("@"):
            pieces[position] = _OUTSIDE.format(found) + found + Markup("</a>")
        elif link := links.get(found[1:].lower()):
            pieces[position] = Markup('<a class="mention" data-pane href="{}">{}</a>').format(link, found)
    return str(Markup().join(pieces))
