"""An HTTP response that is made as it is sent."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import cast

from starlette.responses import StreamingResponse
from starlette.types import Send


class ClosingResponse(StreamingResponse):
    """Starlette drops its iterator unfinished when the client leaves, which trio warns of."""

    async def stream_response(self, send: Send) -> None:
        async with aclosing(cast(AsyncGenerator[bytes, None], self.body_iterator)):
            await super().stream_response(send)
