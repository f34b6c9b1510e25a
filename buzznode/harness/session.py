"""The client's side of one ACP conversation."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import trio
from msgspec.structs import replace

from buzznode import __version__
from buzznode.harness import wire
from buzznode.harness.adapter import Adapter, AgentType
from buzznode.harness.choices import MODEL, THINKING, Choices
from buzznode.harness.connection import Connection, Disconnected, Reply
from buzznode.harness.contract import CANCELLED, AgentError, Listener, TurnResult
from buzznode.harness.meter import Meter
from buzznode.harness.turn import SILENCE_SECONDS, Turn
from buzznode.harness.wire import Json, RpcError, dig, objects

HANDSHAKE_SECONDS = 60
REQUEST_SECONDS = 30
CANCEL_SECONDS = 10
CANCEL_ATTEMPTS = 5  # an agent can miss a cancel that comes before its turn is under way
_HARMLESS = ("read", "search", "think", "fetch")  # ACP's kinds of tool call

log = logging.getLogger(__name__)


class AcpSession:
    """Implements `contract.Session`. Its background tasks run in `nursery`, and never raise."""

    def __init__(
        self,
        kind: AgentType,
        adapter: Adapter,
        connection: Connection,
        listener: Listener,
        nursery: trio.Nursery,
    ) -> None:
        self.id = ""
        self.resumed = False
        self.choices = Choices(connection)
        self._kind, self._adapter, self._spec = kind, adapter, adapter.spec
        self._connection, self._listener, self._nursery = connection, listener, nursery
        self._meter = Meter(self._spec.state_dir / "cost")
        self._turn: Turn | None = None
        self._abandoned: trio.Event | None = None  # the end of a turn whose caller was cancelled
        self._live = False  # until the first prompt, updates are replayed history
        self._persona_due = False
        self._commands: set[str] = set()
        self._usual: dict[str, str | None] = {}
        nursery.start_soon(connection.serve, self._handle)

    @property
    def context(self) -> tuple[int, int] | None:
        return self._meter.context

    async def start(self) -> None:
        """Shake hands, open or reload the conversation, and apply its settings."""
        async with self._deadline(HANDSHAKE_SECONDS, "start a session"):
            hello = {
                "protocolVersion": wire.PROTOCOL_VERSION,
                "clientInfo": {"name": "buzznode", "version": __version__},
                "clientCapabilities": {"session": {"notices": {}, "compaction": {}}}
                | self._adapter.capabilities,
            }
            self._adapter.hello = await self._connection.request("initialize", hello)
            if (version := self._adapter.hello.get("protocolVersion")) != wire.PROTOCOL_VERSION:
                raise AgentError(f"{self._kind.title} speaks ACP version {version}, and buzznode needs 1.")
            self.choices.observe(await self._open())
            self._meter.begin(carried_over=self.resumed)
            self._persona_due = not self._adapter.takes_system_prompt()
            await self._adapter.opened(self._connection, self.id)
            for category, value in self._adapter.choices().items():
                await self._insist(category, value)
            if self._spec.model and self.choices.offers(MODEL):
                await self._insist(MODEL, self._spec.model, exactly=False)
            await self._prefer(THINKING, self._spec.thinking)
            self._usual = {category: self.choices.current(category) for category in (MODEL, THINKING)}

    async def prompt(self, text: str, *, model: str | None = None, thinking: str | None = None) -> TurnResult:
        if self._persona_due and self._spec.system_prompt:
            text = f"{self._spec.system_prompt}\n\n{text}"
        result = await self._run(text, {MODEL: model, THINKING: thinking})
        self._persona_due &= result.stop_reason == "cancelled"  # it may not have been read
        # Not in `_run`, so that what compacting cost is charged with the next turn.
        if (cost := self.take_cost()) is None:
            return result
        return replace(result, usage=replace(result.usage, cost_usd=cost))

    def take_cost(self) -> float | None:
        return self._meter.take_cost()

    def acts_unasked(self, update: Json) -> bool:
        if update.get("sessionUpdate") != "tool_call" or (self._kind.asks and not self._spec.trusted):
            return False
        call, adapter = update | {"firstTitle": update.get("title")}, self._adapter
        return not (call.get("kind") in _HARMLESS or adapter.is_buzz_tool(call) or adapter.is_private(call))

    async def steer(self, text: str) -> bool:
        if self._turn and self._turn.prompted and not self._turn.cancelled:
            with trio.move_on_after(REQUEST_SECONDS), suppress(RpcError, Disconnected):
                return await self._adapter.steer(self._connection, self._prompt_params(text))
        return False

    async def cancel(self) -> None:
        if self._turn:
            self._turn.cancel()
        await trio.lowlevel.checkpoint()

    async def compact(self) -> None:
        if not self._adapter.compacts and "compact" not in self._commands:
            raise AgentError(f"{self._kind.title} cannot shorten its context. Start a new conversation.")
        await self._run("/compact", {})
        self._persona_due = not self._adapter.takes_system_prompt()

    async def wait_closed(self) -> None:
        await self._connection.closed.wait()

    async def check_sign_in(self) -> None:
        """Raise `SignedOut` if the agent can tell, without calling its model, that it is."""
        async with self._deadline(REQUEST_SECONDS, "say whether it is signed in"):
            if not await self._adapter.signed_in(self._connection):
                raise RpcError(wire.AUTH_REQUIRED, "it has no credentials")

    async def _open(self) -> Json:
        params = self._adapter.session_params()
        resumes = self._adapter.can("sessionCapabilities", "resume")
        if self._spec.resume_id and (resumes or self._adapter.can("loadSession")):
            method = "session/resume" if resumes else "session/load"
            try:
                result = await self._connection.request(method, params | {"sessionId": self._spec.resume_id})
            except RpcError as error:
                log.info("%s could not reload a conversation: %s", self._kind.title, self._redact(str(error)))
            else:
                self.id, self.resumed = self._spec.resume_id, True
                return result
        result = await self._connection.request("session/new", params)
        if not isinstance(result.get("sessionId"), str):
            raise AgentError(f"{self._kind.title} opened a session without an id. Is it an ACP agent?")
        self.id = result["sessionId"]
        return result

    async def _insist(self, category: str, value: str, *, exactly: bool = True) -> None:
        refusal = f"{self._kind.title} cannot use the {category} {value!r}"
        if not self.choices.offers(category):
            raise AgentError(f"{refusal}: it offers no such setting. Install the tested version.")
        try:
            await self.choices.choose(self.id, category, value)
        except RpcError as error:
            offered = ", ".join(self.choices.values(category)[:30])
            raise AgentError(self._redact(f"{refusal} ({error}). It offers: {offered}.")) from None
        if exactly and self.choices.current(category) != value:
            raise AgentError(f"{refusal}: it stayed with {self.choices.current(category)!r}.")

    async def _prefer(self, category: str, value: str | None) -> None:
        if value and value != self.choices.current(category) and value in self.choices.values(category):
            await self.choices.choose(self.id, category, value)

    async def _configure(self, wanted: dict[str, str | None]) -> None:
        """Apply this turn's choices, and undo the last turn's and any that the agent made itself."""
        for category, usual in self._usual.items():  # the model first, since the rest depend on it
            value = wanted.get(category)
            await self._prefer(category, value if value in self.choices.values(category) else usual)
        for category, value in self._adapter.choices().items():
            if self.choices.current(category) != value:
                await self._insist(category, value)

    async def _run(self, text: str, wanted: dict[str, str | None]) -> TurnResult:
        assert self._turn is None, "a session takes one prompt at a time"
        turn = self._turn = Turn()
        try:
            if self._abandoned is not None:
                await self._abandoned.wait()
            async with self._deadline(REQUEST_SECONDS, "change its settings"):
                await self._configure(wanted)
            if turn.cancelled:
                return CANCELLED
            self._live = turn.prompted = True
            self._adapter.begin_turn()
            reply = self._connection.start("session/prompt", self._prompt_params(text))
            await self._await_reply(turn, reply)
            with self._explained():
                return self._conclude(turn, reply)
        finally:
            turn.cancel()
            self._turn = None

    async def _await_reply(self, turn: Turn, reply: Reply) -> None:
        turn.heard()
        try:
            with turn.patience:
                await reply.arrived.wait()
            if reply.arrived.is_set():
                return
            silent = not turn.cancelled
            turn.cancel()
            await self._interrupt(reply)
        except trio.Cancelled:
            # The caller has left, but the agent works on. It must stop before the next prompt.
            if not self._connection.closed.is_set():
                self._abandoned = reply.arrived
                self._nursery.start_soon(self._interrupt, reply)
            raise
        if silent:
            message = (
                f"{self._kind.title} was silent for {SILENCE_SECONDS // 60} minutes, so its turn was stopped."
            )
            raise AgentError(message, retryable=True)

    async def _interrupt(self, reply: Reply) -> None:
        for _ in range(CANCEL_ATTEMPTS):
            if reply.arrived.is_set():
                return
            self._connection.send(method="session/cancel", params={"sessionId": self.id})
            with trio.move_on_after(CANCEL_SECONDS / CANCEL_ATTEMPTS):
                await reply.arrived.wait()
        if not reply.arrived.is_set():
            await self._connection.close("did not stop when asked, so it was killed.", patience=0)
            await reply.arrived.wait()

    def _conclude(self, turn: Turn, reply: Reply) -> TurnResult:
        try:
            answer = reply.result()
        except RpcError:
            if not turn.cancelled:
                raise
            answer = {"stopReason": "cancelled"}  # some agents report the abort as an error
        result = TurnResult(
            stop_reason="cancelled" if turn.cancelled else str(answer.get("stopReason") or "end_turn"),
            text=turn.text.strip(),
            usage=self._adapter.usage(answer),
            model=self.choices.current(MODEL),
        )
        return self._adapter.review(result)

    def _prompt_params(self, text: str) -> Json:
        return {"sessionId": self.id, "prompt": wire.text_blocks(text)}

    def _handle(self, message: Json) -> None:
        method, params = message["method"], message.get("params")
        if "id" not in message:
            ours = not self.id or dig(params, "sessionId") == self.id
            if ours and isinstance(update := dig(params, "update"), dict):
                if method == "session/update":
                    self._observe(update)
                elif self._turn:
                    self._adapter.observe(update)
        elif method == "session/request_permission":
            turn = self._turn if self._turn and self._turn.prompted else None
            call = dig(params, "toolCall")
            call = turn.join(call) if turn and isinstance(call, dict) else {}
            self._nursery.start_soon(self._answer, message["id"], turn, call, objects(dig(params, "options")))
        else:
            error = {"code": wire.UNKNOWN_METHOD, "message": "Method not found"}
            self._connection.send(id=message["id"], error=error)

    def _observe(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "usage_update":
                self._meter.observe(update)
            case "config_option_update" | "current_mode_update":
                self.choices.observe(update)
            case "available_commands_update":
                self._commands = {str(each.get("name")) for each in objects(update.get("availableCommands"))}
        if self._turn and self._turn.prompted:
            self._turn.observe(update)
            self._adapter.observe(update)
        if self._live:
            self._listener.on_update(update)

    async def _answer(self, request_id: Any, turn: Turn | None, call: Json, options: list[Json]) -> None:
        """Outside a turn there is nobody to ask, so nothing is allowed."""
        wanted = None
        if turn and not turn.cancelled:
            with turn.asking():
                try:
                    allowed = self._adapter.is_private(call) or await self._listener.permit(
                        self._adapter.action(call)
                    )
                except Exception:
                    log.exception("could not decide on a request from %s", self._kind.title)
                    allowed = False
                wanted = None if turn.cancelled else "allow_once" if allowed else "reject_once"
        # An `always` option would take later decisions away from the owner.
        chosen = [option.get("optionId") for option in options if wanted and option.get("kind") == wanted]
        outcome = {"outcome": "selected", "optionId": chosen[0]} if chosen else {"outcome": "cancelled"}
        self._connection.send(id=request_id, result={"outcome": outcome})

    @asynccontextmanager
    async def _deadline(self, seconds: int, purpose: str) -> AsyncIterator[None]:
        with trio.move_on_after(seconds) as scope, self._explained():
            yield
        if scope.cancelled_caught:
            reason = f"did not {purpose} within {seconds} seconds.{self._connection.last_words()}"
            await self._connection.close(reason, patience=0)
            raise AgentError(self._redact(f"{self._kind.title} {reason}"), retryable=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Disconnected as error:
            raise AgentError(self._redact(f"{self._kind.title} {error}"), retryable=True) from None
        except RpcError as error:
            raise self._kind.explain(error.code, self._redact(str(error))) from None

    def _redact(self, text: str) -> str:
        for secret in filter(None, (self._spec.mcp_token, self._spec.api_key)):
            text = text.replace(secret, "[hidden]")
        return text
