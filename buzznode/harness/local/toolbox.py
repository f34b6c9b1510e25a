"""The tools that the model is offered: the node's, four of our own, and those of a pack's servers."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from buzznode.harness.agent_side import tools
from buzznode.harness.agent_side.client import Turn
from buzznode.harness.agent_side.mcp import McpClient
from buzznode.harness.agent_side.tools import Outcome
from buzznode.harness.local.stdio import StdioClient
from buzznode.harness.local.window import tokens
from buzznode.harness.wire import Json, RpcError, dig

MAX_READ_CHARS = 16_000


class ReadFile(msgspec.Struct):
    """Read a text file, from a given line on."""

    path: str
    line: Annotated[int, msgspec.Meta(ge=1)] = 1

    def run(self, turn: Turn, cwd: Path) -> Outcome:
        path = cwd / self.path

        def read() -> Outcome:
            text = "".join(tools.text_of(path).splitlines(keepends=True)[self.line - 1 :])
            if len(text) > MAX_READ_CHARS:
                text = text[:MAX_READ_CHARS]
                text += f"\n[The file goes on from line {self.line + max(1, len(text.splitlines()) - 1)}.]"
            return Outcome("done", text or "[Nothing is there.]")

        return tools.if_permitted(
            turn, read, title=f"Read {path.name}", kind="read", locations=[{"path": str(path)}]
        )


class WriteFile(msgspec.Struct):
    """Create or replace a text file."""

    path: str
    content: str

    def run(self, turn: Turn, cwd: Path) -> Outcome:
        return tools.write(turn, cwd / self.path, self.content)


class EditFile(msgspec.Struct):
    """Replace the one place in a file where `old` occurs with `new`."""

    path: str
    old: Annotated[str, msgspec.Meta(min_length=1)]
    new: str

    def run(self, turn: Turn, cwd: Path) -> Outcome:
        path = cwd / self.path

        def edit() -> Outcome:
            text, old, new = tools.text_of(path), self.old, self.new
            if "\r\n" in text and "\r" not in old + new:  # models write bare newlines
                old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
            if (found := text.count(old)) != 1:
                return Outcome("failed", f"`old` must occur once in {path}, and occurs {found} times.")
            path.write_bytes(text.replace(old, new).encode())
            return Outcome("done", f"Edited {path}.")

        return tools.change(turn, path, self.old, self.new, edit)


class Shell(msgspec.Struct):
    """Run a shell command in the workspace."""

    command: str

    def run(self, turn: Turn, cwd: Path) -> Outcome:
        return tools.run(turn, self.command, cwd)


_OWN: dict[str, type[ReadFile | WriteFile | EditFile | Shell]] = {
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "shell": Shell,
}


class Toolbox:
    def __init__(self, cwd: Path, buzz: McpClient | None, servers: list[Json]) -> None:
        self._cwd, self._buzz = cwd, buzz
        self._servers = {server["name"]: StdioClient(server, cwd) for server in servers}
        self._served: dict[str, tuple[str, str]] = {}  # as the model calls it -> its server and its own name
        self._listed: dict[str, Json] = {}
        self._loaded: set[str] = set()
        self._own = []
        for name, tool in _OWN.items():
            schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
            del schema["title"]
            self._own.append(_function(name, schema.pop("description"), schema))

    def refresh(self, turn: Turn) -> None:
        if self._buzz:
            with turn.aborted_by(self._buzz.abort):
                self._listed = {tool["name"]: tool for tool in self._buzz.tools()}
        for server, client in self._servers.items():
            try:
                with turn.aborted_by(client.abort):
                    listed = client.tools()
            except RpcError as error:  # the turn may not need it, and the owner sees this in its transcript
                turn.end_call(turn.begin_call(title=f"Start {server}", kind="other"), str(error), ok=False)
                continue
            for tool in listed:
                # Model servers take no other characters in a name, and no more of them.
                name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool.get('name')}")[:64]
                self._listed[name] = {"inputSchema": {"type": "object"}} | tool
                self._served[name] = server, str(tool.get("name"))

    def offer(self, room: int) -> list[Json]:
        """Every tool if `room` tokens allow. Otherwise the lesser ones are only named, until asked for."""
        full = {
            name: _function(name, tool.get("description", ""), tool["inputSchema"])
            for name, tool in self._listed.items()
        }
        wanted = {name for name, tool in self._listed.items() if dig(tool, "_meta", "anthropic/alwaysLoad")}
        tiers = (set(full), wanted | self._loaded, {"send", "read"} | self._loaded)
        for shown in tiers:
            offered = [function for name, function in full.items() if name in shown] + self._own
            if rest := [name for name in full if name not in shown]:
                schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
                offered.append(
                    _function("load_tool", f"Make one of these usable: {', '.join(rest)}.", schema)
                )
            if tokens(offered) <= room:
                break
        return offered

    def run(self, turn: Turn, name: str, arguments: str) -> Outcome:
        try:
            values = msgspec.json.decode(arguments or "{}", type=Json)
            if name in _OWN:
                return msgspec.convert(values, _OWN[name], strict=False).run(turn, self._cwd)
        except msgspec.DecodeError as error:
            return Outcome("failed", f"Bad arguments: {error}")
        if name == "load_tool" and str(values.get("name")) in self._listed:
            self._loaded.add(values["name"])
            return Outcome("done", "You can use it now.")
        if name in self._served:
            return self._call_server(turn, *self._served[name], values)
        if name in self._listed and self._buzz:
            return tools.call_buzz(turn, self._buzz, name, values)
        return Outcome("failed", "There is no such tool.")

    def _call_server(self, turn: Turn, server: str, name: str, arguments: Json) -> Outcome:
        client = self._servers[server]

        def call() -> Outcome:
            try:
                with turn.aborted_by(client.abort):
                    ok, text = client.call(name, arguments)
            except RpcError as error:
                return Outcome("failed", str(error))
            return Outcome("done" if ok else "failed", text[:MAX_READ_CHARS])

        return tools.if_permitted(turn, call, title=f"{server}: {name}", kind="other", rawInput=arguments)


def _function(name: str, description: str, schema: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
