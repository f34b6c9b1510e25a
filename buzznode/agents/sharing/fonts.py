"""Choosing a font for a card's text: Pillow's own if it has the letters, else one of the system's."""

import unicodedata
from contextlib import suppress
from functools import cache, lru_cache

from PIL import ImageFont, features

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

#: Pillow finds these in the system's font folders: first the alphabets, then Chinese, Japanese and Korean.
SYSTEM_FONTS = (
    *("NotoSans-Regular.ttf", "DejaVuSans.ttf", "LiberationSans-Regular.ttf", "segoeui.ttf", "Helvetica.ttc"),
    *("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "Arial Unicode.ttf", "msyh.ttc", "malgun.ttf"),
)
_BUILT_IN = ""


def drawable(text: str) -> str:
    """One line, without the accents and signs that its font lacks. Empty if that is most of it."""
    text = " ".join(text.split())
    face = _face_for(text)
    forms = ((sign, unicodedata.normalize("NFKD", sign)[0]) for sign in text)
    words = "".join(next((form for form in each if _has(face, form)), "") for each in forms).split()
    return " ".join(words) if 2 * len("".join(words)) >= len(text.replace(" ", "")) else ""


def font_for(text: str, size: int) -> Font:
    return _load(_face_for(text), size)


def _face_for(text: str) -> str:
    """The first that has the most of its signs."""
    signs = set(text)
    if all(_has(_BUILT_IN, sign) for sign in signs):
        return _BUILT_IN
    faces = [_BUILT_IN, *filter(_is_installed, SYSTEM_FONTS)]
    return max(faces, key=lambda face: sum(_has(face, sign) for sign in signs))


@cache
def _is_installed(face: str) -> bool:
    with suppress(OSError):
        return bool(_load(face, 12))
    return False


@lru_cache(maxsize=4096)
def _has(face: str, sign: str) -> bool:
    # Pillow's basic layout neither joins letters nor turns a line round, so Arabic would be drawn wrong.
    if unicodedata.bidirectional(sign) in ("R", "AL") and not features.check("raqm"):
        return False
    font = _load(face, 12)
    return sign == " " or bytes(font.getmask(sign)) != bytes(font.getmask("\uffff"))


@lru_cache(maxsize=32)
def _load(face: str, size: int) -> Font:
    return ImageFont.truetype(face, size) if face else ImageFont.load_default(size)
