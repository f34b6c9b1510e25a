"""What a working agent publishes besides messages: typing and, for its owner alone, frames and metrics."""

import logging
import time
from typing import Any

from buzznode.agents.activity import TurnRecord
from buzznode.agents.places import Place
from buzznode.agents.prompts import timestamp
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Tag, encode
from buzznode.nostr.threads import reply_tags

_FRAMES_AT_ONCE = 50
_FRAME_BYTES = 60_000

logger = logging.getLogger(__name__)


class Signals:
    """None of these is worth failing a turn for."""

    def __init__(self, member: Member, owner: str, place: Place, record: TurnRecord) -> None:
        self._member = member
        self._owner = owner
        self._place = place
        self._record = record
        self._frames: list[tuple[str, Any]] = [("turn_started", {})]
        self._sequence = 0

    async def typing(self) -> None:
        if self._place.channel:
            thread = reply_tags(self._place.root) if self._place.root else []
            await self._publish(kinds.TYPING, [["h", self._place.channel], *thread], "")

    def observe(self, update: dict[str, Any]) -> None:
        if len(self._frames) < _FRAMES_AT_ONCE:
            update = update if len(encode(update)) < _FRAME_BYTES else {"sessionUpdate": "elided"}
            self._frames.append(("acp_read", {"method": "session/update", "params": {"update": update}}))

    async def flush(self) -> None:
        frames, self._frames = self._frames, []
        for kind, payload in frames:
            self._sequence += 1
            frame = {"seq": self._sequence, "kind": kind, "payload": payload}
            await self._tell_owner(kinds.OBSERVER_FRAME, [["frame", "telemetry"]], frame)

    async def finish(self, error: str | None) -> None:
        record, usage = self._record, self._record.usage
        self._frames.append(("turn_error", {"error": error[:2000]}) if error else ("turn_completed", {}))
        await self.flush()
        prompt = (
            None if usage.input is None else usage.input + (usage.cache_read or 0) + (usage.cache_write or 0)
        )
        total = None if prompt is None or usage.output is None else prompt + usage.output
        turn = {
            "inputTokens": prompt,
            "outputTokens": usage.output,
            "totalTokens": total,
            "costUsd": usage.cost_usd,
        }
        metric = {
            "harness": record.type,
            "model": record.model,
            "stopReason": record.stop_reason,
            "turn": turn,
        }
        await self._tell_owner(kinds.TURN_METRIC, [], metric)

    async def _tell_owner(self, kind: int, tags: list[Tag], body: dict[str, Any]) -> None:
        record = self._record
        about = {"channelId": record.channel, "sessionId": record.session, "turnId": str(record.id)}
        text = encode(body | about | {"timestamp": timestamp(int(time.time() * 1000))}).decode()
        content = self._member.signer.encrypt(self._owner, text)
        await self._publish(kind, [["p", self._owner], ["agent", self._member.pubkey], *tags], content)

    async def _publish(self, kind: int, tags: list[Tag], content: str) -> None:
        try:
            await self._member.publish(kind, tags, content)
        except BuzzError as error:
            logger.info("an agent's kind %s was refused: %s", kind, error)
