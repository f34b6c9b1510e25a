"""A streaming Chat Completions client.

It is built on `http.client`, which uses no proxy and follows no redirect, so prompts and the key go
only to the server named, and whose socket another thread can shut to cancel a request at once.
"""

import http.client
import os
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import msgspec

from buzznode.harness import wire
from buzznode.harness.agent_side.client import Turn
from buzznode.harness.wire import Json, RpcError, dig, objects

# Ollama, llama.cpp and LM Studio.
USUAL_SERVERS = tuple(f"http://127.0.0.1:{port}/v1" for port in (11434, 8080, 1234))
CONNECT_SECONDS = 5
MAX_REPLY_BYTES = 64 * 1024 * 1024


class Refusal(RpcError):
    """The server answered with an error."""


@dataclass
class Answer:
    text: str = ""
    calls: dict[Any, Json] = field(default_factory=dict)
    finish: str | None = None
    usage: Json = field(default_factory=dict)

    def add_call(self, part: Json) -> None:
        key = part.get("index", part.get("id") or len(self.calls) - 1)
        blank = {"id": os.urandom(6).hex()[:9], "type": "function", "function": {"name": "", "arguments": ""}}
        call = self.calls.setdefault(key, blank)
        call["id"] = part.get("id") or call["id"]
        call["function"]["name"] = dig(part, "function", "name") or call["function"]["name"]
        arguments = dig(part, "function", "arguments") or ""
        call["function"]["arguments"] += (
            arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
        )


class ModelServer:
    """Its methods raise `RpcError`."""

    def __init__(self, url: str, key: str | None = None, ca_file: str | None = None) -> None:
        self.url = url = url.strip().rstrip("/")
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
                raise ValueError
            self._host, self._port, self._path = parts.hostname, parts.port, parts.path or "/v1"
        except ValueError:
            raise RpcError(wire.INVALID_PARAMS, f"base_url must look like {USUAL_SERVERS[0]}") from None
        try:
            cafile = ca_file and os.path.expanduser(ca_file)  # noqa: PTH111
            self._tls = ssl.create_default_context(cafile=cafile) if parts.scheme == "https" else None
        except OSError as error:
            raise RpcError(
                wire.INVALID_PARAMS, f"cannot use the CA file {ca_file}: {error.strerror}"
            ) from None
        self._headers = {"Content-Type": "application/json"}
        if key := (key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise RpcError(wire.INVALID_PARAMS, "the key has characters that no key has; enter it again")
            self._headers["Authorization"] = f"Bearer {key}"

    def models(self) -> dict[str, int | None]:
        """Each model's id, and its context size if the server says."""
        with self._request("GET", "/models") as response:
            listed = objects(dig(msgspec.json.decode(response.read(MAX_REPLY_BYTES)), "data"))
        sizes = {
            str(each.get("id")): dig(each, "meta", "n_ctx") or each.get("max_model_len") for each in listed
        }
        return {name: size if isinstance(size, int) else None for name, size in sizes.items()}

    def complete(self, turn: Turn, request: Json, answer: Answer, *, quiet: bool = False) -> None:
        """Fill `answer` as the reply streams in, so that a cancel leaves what had come."""
        body = msgspec.json.encode(request | {"stream": True, "stream_options": {"include_usage": True}})
        with self._request("POST", "/chat/completions", body, turn) as response:
            for chunk in _events(response):
                if chunk.get("error"):
                    raise Refusal(wire.INTERNAL_ERROR, f"{self.url} reported: {_reason(chunk)}")
                answer.usage = chunk.get("usage") or answer.usage
                for choice in objects(chunk.get("choices"))[:1]:
                    answer.finish = choice.get("finish_reason") or answer.finish
                    self._take(turn, choice.get("delta") or {}, answer, quiet=quiet)
            if not answer.finish:
                raise http.client.HTTPException("the reply broke off")

    def _take(self, turn: Turn, delta: Json, answer: Answer, *, quiet: bool) -> None:
        text, thought = delta.get("content") or "", delta.get("reasoning_content") or delta.get("reasoning")
        answer.text += text
        if text and not quiet:
            turn.say(text)
        elif thought := text or thought:
            turn.client.update("agent_thought_chunk", content={"type": "text", "text": thought})
        for part in objects(delta.get("tool_calls")):
            answer.add_call(part)

    @contextmanager
    def _request(
        self, method: str, path: str, body: bytes | None = None, turn: Turn | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        with closing(self._connect()) as connection:
            # A twin of the socket: it can be shut whatever TLS and `http.client` have done with theirs.
            twin = socket.fromfd(connection.sock.fileno(), connection.sock.family, socket.SOCK_STREAM)
            if turn:
                connection.sock.settimeout(None)  # a slow model is the node's to give up on
            try:
                with (
                    twin,
                    turn.aborted_by(lambda: twin.shutdown(socket.SHUT_RDWR)) if turn else nullcontext(),
                ):
                    connection.request(method, self._path + path, body, self._headers)
                    with connection.getresponse() as response:
                        if response.status != 200:
                            raise self._refusal(response)
                        yield response
            except (OSError, http.client.HTTPException) as error:
                raise RpcError(wire.INTERNAL_ERROR, f"the connection to {self.url} failed: {error}") from None
            except msgspec.DecodeError:
                raise RpcError(
                    wire.INTERNAL_ERROR, f"{self.url} is not an OpenAI-compatible server"
                ) from None

    def _connect(self) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(self._host, self._port, timeout=CONNECT_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._host, self._port, timeout=CONNECT_SECONDS)
        )
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            cause = f"the certificate of {self.url} is not trusted ({error.verify_message})"
            raise RpcError(wire.INVALID_PARAMS, f"{cause}; set ca_file to its authority's") from None
        except OSError as error:
            cause = f"No model server answers at {self.url} ({error.strerror or error})."
            raise RpcError(wire.NO_MODEL_SERVER, f"{cause}\nStart it, or correct base_url.") from None
        return connection

    def _refusal(self, response: http.client.HTTPResponse) -> Refusal:
        reason = response.read(4096).decode(errors="replace")
        with suppress(msgspec.DecodeError):
            reason = _reason(msgspec.json.decode(reason))
        code = {401: wire.AUTH_REQUIRED, 403: wire.AUTH_REQUIRED, 404: wire.NOT_FOUND}.get(response.status)
        return Refusal(code or wire.INTERNAL_ERROR, f"{self.url} answered {response.status}: {reason[:500]}")


def find_server(candidates: Sequence[str] = USUAL_SERVERS) -> ModelServer:
    """The first that has a model. No key is sent, since anything at all may be listening there."""
    for url in candidates:
        with suppress(RpcError):
            if (server := ModelServer(url)).models():
                return server
    cause = f"No server with a model answers at {', '.join(candidates)}."
    fix = "Start Ollama, llama.cpp or LM Studio with a model, or set base_url."
    raise RpcError(wire.NO_MODEL_SERVER, f"{cause}\n{fix}")


def _events(response: http.client.HTTPResponse) -> Iterator[Json]:
    room = MAX_REPLY_BYTES
    while line := response.readline(room):
        room -= len(line)
        name, _, data = line.strip().partition(b":")
        if name == b"data" and data.strip() == b"[DONE]":
            return
        if name == b"data" and data and line.endswith(b"\n"):
            yield msgspec.json.decode(data, type=Json)


def _reason(body: Any) -> str:
    return str(dig(body, "error", "message") or dig(body, "error") or dig(body, "message") or body)
