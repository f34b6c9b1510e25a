import http.client
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

import click

from buzznode.agents.shim import GRANT_VARIABLE, MEDIA_TYPE, NO_ANSWER, NOT_GRANTED, UNREACHABLE, URL_VARIABLE


@click.command("buzz", hidden=True)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """An agent's `buzz` command, on a machine without curl."""
    if not os.environ.get(URL_VARIABLE):
        _fail(NOT_GRANTED, "`buzz` works only in an agent's shell or a command watch; use `buzznode`")
    url = urlsplit(os.environ[URL_VARIABLE])
    body = b"".join(os.fsencode(word) + b"\0" for word in (str(Path.cwd()), str(len(arguments)), *arguments))
    body += sys.stdin.buffer.read() if "-" in arguments else b""
    headers = {"Authorization": f"Bearer {os.environ.get(GRANT_VARIABLE, '')}", "Content-Type": MEDIA_TYPE}
    try:
        with closing(http.client.HTTPConnection(url.netloc)) as connection:
            connection.request("POST", url.path, body, headers)
            status, _, text = connection.getresponse().read().partition(b":")
    except (OSError, http.client.HTTPException) as error:
        _fail(UNREACHABLE, f"{NO_ANSWER} ({error})")
    if not status.isdigit():
        _fail(UNREACHABLE, NO_ANSWER)
    if int(status):
        _fail(int(status), text.decode(errors="replace"))
    click.echo(text.rstrip(b"\n"))


def _fail(status: int, message: str) -> NoReturn:
    click.echo(f"error: {message}", err=True)
    sys.exit(status)
