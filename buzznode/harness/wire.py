"""The JSON-RPC shapes that both ends of an ACP connection use."""

from typing import Any

import msgspec

Json = dict[str, Any]

PROTOCOL_VERSION = 1
MCP_SERVER = "buzz"

AUTH_REQUIRED = -32000
NOT_FOUND = -32002
NO_MODEL_SERVER = -32050  # our own: the message is the cause, a newline and the fix
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def encode(**fields: Any) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **fields}) + b"\n"


def encode_error(request_id: Any, error: RpcError) -> bytes:
    return encode(id=request_id, error={"code": error.code, "message": str(error)})


def text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or `None` where the other side sent some other shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
