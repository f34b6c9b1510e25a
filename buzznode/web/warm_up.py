"""Loading what the first page needs while a browser is on its way. A node that nobody looks at never does."""

from functools import cache
from threading import Thread

_TEMPLATES = """frame/document frame/icons frame/shell frame/sidebar chat/channel chat/composer chat/header
chat/rows chat/stretch chat/thread work/parts"""


@cache
def expect_browser() -> None:
    Thread(target=_load, name="warm up").start()


def _load() -> None:
    from buzznode.web import assets
    from buzznode.web.pages import pages
    from buzznode.web.templating import compile_ahead

    pages()
    assets.url("")
    compile_ahead(*(f"{name}.html" for name in _TEMPLATES.split()))
