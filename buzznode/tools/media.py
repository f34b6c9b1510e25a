"""The tool that fetches an attachment."""

from base64 import b64encode
from pathlib import Path

import trio

from buzznode.chat.attachments import blob_in
from buzznode.errors import BuzzError
from buzznode.store.media_types import TYPES, is_image
from buzznode.tools.table import Content, ToolCall, tool

_DOWNLOADS = Path(".buzz", "media")
# Model providers refuse a larger image, and then every later request of that session.
_MAX_INLINE_BYTES = 3 << 20
_MAX_INLINE_PIXELS = 8000


@tool(always=True)
async def media_get(call: ToolCall, url: str) -> Content:
    """Save an attachment in your workspace, by its `/media/…` URL. An image is also shown to you."""
    community, blob = call.member.community, blob_in(url)
    if blob is None:
        raise BuzzError("that is not the URL of an attachment; this tool fetches nothing from the web")
    media = community.readable_media(call.member.pubkey, blob)
    if media is None:
        raise BuzzError("this node has no such attachment that you may read")
    saved = await _download(call, media.path, f"{media.sha256}.{TYPES[media.type].extension}")
    content: Content = [{"type": "text", "text": f"saved {saved}\n{media.type}, {media.size} bytes"}]
    if is_image(media.type):
        file, media_type = media.path, media.type
        pixels = max(map(int, (media.dim or "0").split("x")))
        if media.size > _MAX_INLINE_BYTES or pixels > _MAX_INLINE_PIXELS:
            file, media_type = await community.media.thumbnail(media), "image/jpeg"
        content.append(
            {"type": "image", "data": b64encode(file.read_bytes()).decode(), "mimeType": media_type}
        )
    return content


async def _download(call: ToolCall, source: Path, name: str) -> Path:
    """Copy a blob to where the agent may read it and git ignores it."""
    folder = call.grant.workspace.resolve() / _DOWNLOADS
    # Even a link that stays inside could lead to a harness's settings, which take the owner's approval.
    if call.file(str(folder)) != folder:
        raise BuzzError(f"{_DOWNLOADS} in your workspace is a link; remove it")

    def copy() -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for target, content in ((folder / ".gitignore", b"*\n"), (folder / name, source.read_bytes())):
            target.unlink(missing_ok=True)
            with target.open("xb") as file:
                file.write(content)

    try:
        await trio.to_thread.run_sync(copy)
    except OSError as error:
        raise BuzzError(f"cannot save the file in {folder}: {error.strerror}") from None
    return folder / name
