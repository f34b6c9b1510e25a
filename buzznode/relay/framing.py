"""The one WebSocket frame (RFC 6455) that a relay sees all day: a whole text message."""

from collections.abc import Sequence

_WHOLE_TEXT = 0x81
_MASKED = 0x80


class _Headers(dict[int, bytes]):
    def __missing__(self, size: int) -> bytes:
        if size < 126:
            found = bytes((_WHOLE_TEXT, size))
        else:
            marker, width = (126, 2) if size < 2**16 else (127, 8)
            found = bytes((_WHOLE_TEXT, marker)) + size.to_bytes(width)
        if size < 2**13:
            self[size] = found
        return found


#: What a server sends before a message of each size.
HEADERS = _Headers()


def frame_each(before: bytes, bodies: Sequence[bytes], after: bytes, last: bytes) -> bytes:
    """A server's frame for each body, with the same bytes around each; then one for `last`, unless empty."""
    extra = len(before) + len(after)
    parts = [b"", before, b"", after] * len(bodies)
    parts[0::4] = [HEADERS[len(body) + extra] for body in bodies]
    parts[2::4] = bodies
    if last:
        parts += HEADERS[len(last)], last
    return b"".join(parts)


def payload_span(data: bytes, at: int) -> tuple[int, int]:
    """The start and end of the payload of the frame at `at`. An unfinished frame ends past the data."""
    if len(data) < at + 2:
        return at + 2, at + 2
    size, start = data[at + 1] & ~_MASKED, at + 2
    if size >= 126:
        start += 2 if size == 126 else 8
        size = int.from_bytes(data[at + 2 : start])
    if data[at + 1] & _MASKED:
        start += 4
    return start, start + size


def client_text(data: bytes, at: int, start: int, end: int) -> bytes | None:
    """The message in a client's frame, or `None` if the frame is anything but whole, valid text."""
    if data[at] != _WHOLE_TEXT or not data[at + 1] & _MASKED:
        return None
    size = end - start
    mask = (data[start - 4 : start] * (size // 4 + 1))[:size]
    text = (int.from_bytes(data[start:end]) ^ int.from_bytes(mask)).to_bytes(size)
    try:
        text.decode()
    except UnicodeDecodeError:
        return None
    return text
