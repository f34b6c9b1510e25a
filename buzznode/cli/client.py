"""Calling an operation: through the running node, or else by opening the node in this process."""

import json
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode

from buzznode.cli.base import selected_community, selected_home
from buzznode.errors import BuzzError
from buzznode.home import Address, HomeInUse

OnItem = Callable[[Any], None]
#: How long to wait for another command, or a node that is starting, to let go or start serving.
_BUSY_SECONDS = 30


def call(
    operation: str, /, *, on_item: OnItem = lambda item: None, serve: bool = False, **arguments: Any
) -> Any:
    """Return the result as plain JSON data. With no node running, `serve` runs one for the call's length."""
    home, deadline = selected_home(), time.monotonic() + _BUSY_SECONDS
    while not (address := home.address()):
        from buzznode.cli.local_node import call_locally

        try:
            return call_locally(home, operation, arguments, on_item, serve=serve)
        except HomeInUse:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    return _call_node(address, operation, arguments, on_item)


def require_running_node() -> None:
    if not selected_home().address():
        raise BuzzError("the node is not running; start it with `buzznode up`")


def _call_node(address: Address, operation: str, arguments: dict[str, Any], on_item: OnItem) -> Any:
    query = urlencode({"community": selected_community() or ""})
    connection = HTTPConnection("127.0.0.1", address.port)
    try:
        headers = {"Authorization": f"Bearer {address.token}", "Content-Type": "application/json"}
        connection.request("POST", f"/api/{operation}?{query}", json.dumps(arguments).encode(), headers)
        for line in connection.getresponse():
            reply = json.loads(line)
            if "error" in reply:
                raise BuzzError(reply["error"])
            if "result" in reply:
                return reply["result"]
            on_item(reply["item"])
    except (ConnectionResetError, ConnectionRefusedError, HTTPException):
        pass
    finally:
        connection.close()
    raise BuzzError("the node stopped before it finished; `buzznode status` says whether it is back")
