"""Getting the owner from the terminal to the UI."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

from buzznode.cli.output import say
from buzznode.home import Home


def show_link(link: str, *, launch: bool, home: Home | None = None) -> None:
    """Print a sign-in link and, with `launch`, open it. A browser's output and lifetime stay its own."""
    again = f"buzznode open --home {shlex.quote(str(home.path))}" if home else "buzznode open"
    say(f"Open this link to sign in. It works once; `{again}` gives another.\n{link}", err=True)
    if not launch:
        return
    if sys.platform == "win32":
        os.startfile(link)
        return
    from buzznode.harness.environment import child_environment

    # Not `webbrowser`: it would hand the passphrase to the browser, or start a text one in this terminal.
    opener = os.environ.get("BROWSER") or ("open" if sys.platform == "darwin" else "xdg-open")
    quiet = subprocess.DEVNULL
    with suppress(OSError):  # the link is printed
        subprocess.Popen(
            [opener, link],
            env=child_environment(),
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
