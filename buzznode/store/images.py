"""Checking images, removing their embedded metadata, and making thumbnails. All of it blocks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image, ImageCms, ImageOps

from buzznode.store.media_types import CARD_KEYWORD, InvalidMedia

MAX_PIXELS = 64_000_000
_MAX_ANIMATED_PIXELS = 200_000_000  # of all frames together, which encoding holds in memory
THUMBNAIL_PIXELS = 320
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")
_METADATA = ("exif", "xmp", "comment", "photoshop")
_PLAIN_JPEG_SEGMENTS = (b"JFIF", b"Adobe", b"ICC_PROFILE")
_PLAYBACK = ("transparency", "duration", "loop", "background")
_TOO_MANY_PIXELS = f"the image has more than {MAX_PIXELS:,} pixels: scale it down"


def checked_size(path: Path) -> tuple[int, int]:
    """Raises `InvalidMedia` for an image that is damaged or says who made it, where or with what."""
    with _decoded(path) as image:
        if _has_metadata(image):
            raise InvalidMedia("the image has embedded metadata: remove it and try again")
        return image.size


def without_metadata(data: bytes) -> bytes:
    """The same picture, upright and in sRGB. One that is already so keeps its bytes."""
    with _decoded(BytesIO(data)) as image:
        if not _has_metadata(image) and not image.info.get("icc_profile"):
            return data
        file_format = "JPEG" if image.format == "MPO" else image.format
        frames = 1 if file_format == "JPEG" else getattr(image, "n_frames", 1)
        if frames * image.width * image.height > _MAX_ANIMATED_PIXELS:
            raise InvalidMedia("the animation is too long to remove its metadata: shorten it")
        clean = []
        for index in range(frames):
            image.seek(index)
            clean.append(_bare_frame(image))
        options: dict[str, Any] = {}
        if frames > 1:
            durations = [frame.info.get("duration", 0) for frame in clean]
            options = {"save_all": True, "append_images": clean[1:], "duration": durations}
        out = BytesIO()
        clean[0].save(out, file_format, quality=92, **options)
        return out.getvalue()


def thumbnail(path: Path) -> bytes:
    """A small JPEG, on white."""
    with _decoded(path) as image:
        small = image.convert("RGBA")
        small.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
        flat, out = Image.new("RGB", small.size, "white"), BytesIO()
        flat.paste(small, mask=small)
        flat.save(out, "JPEG", quality=80)
        return out.getvalue()


@contextmanager
def _decoded(source: Path | BytesIO) -> Iterator[Image.Image]:
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InvalidMedia(_TOO_MANY_PIXELS)
            image.load()  # a PNG's text may follow its pixels
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InvalidMedia(_TOO_MANY_PIXELS) from None
    except (OSError, ValueError, SyntaxError, EOFError, IndexError):
        raise InvalidMedia("the image is damaged or cut short") from None


def _has_metadata(image: Image.Image) -> bool:
    return (
        any(image.info.get(name) for name in _METADATA)
        or any(keyword != CARD_KEYWORD for keyword in getattr(image, "text", ()))
        or bool(getattr(image, "private_chunks", None))
        or any(not body.startswith(_PLAIN_JPEG_SEGMENTS) for _, body in getattr(image, "applist", ()))
    )


def _bare_frame(image: Image.Image) -> Image.Image:
    frame = ImageOps.exif_transpose(image)
    playback: dict[Any, Any] = {name: image.info[name] for name in _PLAYBACK if name in image.info}
    if (profile := image.info.get("icc_profile")) and frame.mode in ("RGB", "RGBA"):
        with suppress(ImageCms.PyCMSError):  # viewers ignore a broken profile too
            ImageCms.profileToProfile(frame, BytesIO(profile), ImageCms.createProfile("sRGB"), inPlace=True)
    frame.info = playback
    return frame
