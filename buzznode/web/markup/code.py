"""Highlighted code and diffs."""

import html
import time
from functools import lru_cache
from itertools import groupby
from typing import Any

from markupsafe import Markup, escape

# A lexer is regular expressions, and while one matches no other thread runs. So the input is bounded, and
# the lexers are the common ones: each also costs its import, and a message could name hundreds.
MAX_HIGHLIGHTED = 8000  # characters
_MAX_LINE = 400
_MAX_SECONDS = 0.2  # of processor time; several times what the longest honest block takes
_LANGUAGES = """bash c console cpp csharp css dart docker elixir go graphql haskell html ini java javascript
json jsx kotlin lua make markdown nix php powershell protobuf pycon pytb python r ruby rust scala scss sql
swift terraform toml tsx typescript xml yaml zig"""
DIFFS = ("diff", "patch")
_DIFF_HEADERS = ("diff ", "index ", "--- ", "+++ ")
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}


def code(text: str, language: str = "") -> Markup:
    if language in DIFFS:
        return diff(text)
    return Markup('<pre class="code" tabindex="0"><code>{}</code></pre>').format(_highlighted(text, language))


def diff(text: str) -> Markup:
    runs = groupby(html.escape(text).removesuffix("\n").split("\n"), _diff_class)
    spans = "".join(f'<span class="{look}">' + "\n".join(lines) + "\n</span>" for look, lines in runs)
    return Markup(f'<pre class="code diff" tabindex="0"><code>{spans}</code></pre>')


def _diff_class(line: str) -> str:
    return "heading" if line.startswith(_DIFF_HEADERS) else _DIFF_LINES.get(line[:1], "same")


def _highlighted(text: str, language: str) -> Markup:
    if not language or len(text) > MAX_HIGHLIGHTED or max(map(len, text.split("\n"))) > _MAX_LINE:
        return escape(text)
    import pygments
    from pygments.formatters.html import HtmlFormatter

    if (lexer := _lexer(language.lower())) is None:
        return escape(text)
    tokens, deadline = [], time.thread_time() + _MAX_SECONDS
    for token in lexer.get_tokens(text):
        if time.thread_time() > deadline:
            return escape(text)
        tokens.append(token)
    return Markup(pygments.format(tokens, HtmlFormatter(nowrap=True)))


@lru_cache(64)
def _lexer(language: str) -> Any:
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    aliases = next((names for _, names, _, _ in get_all_lexers(plugins=False) if language in names), ())
    if set(_LANGUAGES.split()).isdisjoint(aliases):
        return None
    return get_lexer_by_name(language, stripnl=False, handlecodeblocks=False)
