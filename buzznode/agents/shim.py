"""The `buzz` command on an agent's PATH. It only carries its arguments to the node, which parses them."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from buzznode.harness.environment import self_command
from buzznode.home import Home

#: The body is the working folder, the number of arguments and each of them, all ended by NUL, then any
#: standard input. The reply is the exit status, a colon, and the text.
MEDIA_TYPE = "application/x-buzz-command"
URL_VARIABLE = "BUZZ_MCP_URL"
GRANT_VARIABLE = "BUZZ_GRANT"  # Codex can withhold any variable named like a token from its shell
UNREACHABLE, NOT_GRANTED = 2, 3  # exit statuses; a tool's refusal is 1
NO_ANSWER = "the node did not answer; if a sandbox keeps this shell off the network, use the MCP tools"

# curl starts in milliseconds, where the frozen program would unpack itself for every call. The token goes
# by a pipe, since every user of the machine can read a process's arguments.
_SCRIPT = r"""#!/bin/sh
[ -n "${{{url}:-}}" ] && command -v curl >/dev/null || exec {program} "$@"
request() {{
    printf '%s\0' "$PWD" "$#" "$@"
    for argument; do
        if [ "$argument" = - ]; then cat <&4; break; fi
    done
}}
exec 4<&0
reply=$(printf 'Authorization: Bearer %s\n' "${{{grant}:-}}" | {{
    request "$@" | curl -q -sS --noproxy '*' -H @/dev/fd/3 -H Expect: -H 'Content-Type: {media_type}' \
        --data-binary @- "${url}"
}} 3<&0) || reply=
case $reply in
0:*) printf '%s\n' "${{reply#?:}}" ;;
[1-9]:*) printf 'error: %s\n' "${{reply#?:}}" >&2; exit "${{reply%%:*}}" ;;
*) echo "error: {no_answer}" >&2; exit {unreachable} ;;
esac
"""


def shim_environment(home: Home, mcp_url: str, token: str, path: str | None = None) -> dict[str, str]:
    """What to add to a process's environment so that it has `buzz`, for as long as `token` is granted.

    `path` is the PATH that it would otherwise have: by default the node's own.
    """
    command = _installed(home)
    path = os.environ.get("PATH", os.defpath) if path is None else path
    return {
        "PATH": os.pathsep.join(filter(None, (str(command.parent), path))),
        "BUZZ": str(command),  # a login shell may reset PATH
        URL_VARIABLE: mcp_url,
        GRANT_VARIABLE: token,
    }


def _installed(home: Home) -> Path:
    """Rewritten when the program has moved or been upgraded."""
    program = [*self_command(), "buzz", "--"]
    if sys.platform == "win32":
        name, script = "buzz.cmd", f"@{subprocess.list2cmdline(program)} %*\r\n"
    else:
        names = {
            "url": URL_VARIABLE,
            "grant": GRANT_VARIABLE,
            "media_type": MEDIA_TYPE,
            "no_answer": NO_ANSWER,
        }
        name, script = "buzz", _SCRIPT.format(program=shlex.join(program), unreachable=UNREACHABLE, **names)
    file, content = home.path / "bin" / name, os.fsencode(script)
    if not file.is_file() or file.read_bytes() != content:
        file.parent.mkdir(exist_ok=True)
        draft = file.with_suffix(".new")
        draft.write_bytes(content)
        draft.chmod(0o700)
        draft.replace(file)
    return file
