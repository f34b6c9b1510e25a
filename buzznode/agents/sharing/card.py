"""Drawing an agent's card. It blocks."""

import colorsys
import math
import zlib
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from buzznode.agents.sharing.definition import Definition
from buzznode.agents.sharing.fonts import Font, drawable, font_for

SIZE = (820, 1230)
_SCALE = 2  # drawn large and reduced, since Pillow does not smooth the edges of shapes
_LEFT, _RIGHT = 70, 750
_WINDOW = (_LEFT, 70, _RIGHT, 750)
_INK, _PAPER, _MUTED = (19, 18, 26), (248, 245, 236), (176, 173, 190)

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]


def draw_card(definition: Definition, harness: str, picture: Path | None) -> bytes:
    """A PNG with no metadata. Its colours follow from the name."""
    hue = zlib.crc32(definition.name.encode()) % 360 / 360
    name = drawable(definition.name) or "Agent"
    foil = _foil(hue)
    card = Image.new("RGBA", foil.size)
    card.paste(foil, mask=_rounded((0, 0, *SIZE), 46))
    card.paste(_INK, mask=_rounded((22, 22, SIZE[0] - 22, SIZE[1] - 22), 28))
    card.paste(foil, mask=_rounded((_LEFT - 10, 60, _RIGHT + 10, 760), 34))
    window = Image.new("RGB", foil.size)
    window.paste(_portrait(picture) if picture else _tile(name[:1].upper(), hue), _at(*_WINDOW[:2]))
    card.paste(window, mask=_rounded(_WINDOW, 25))
    _write(card, foil, definition, name, harness, _colour(hue, 0.75, 0.8))
    out = BytesIO()
    card.reduce(_SCALE).save(out, "PNG")
    return out.getvalue()


def _write(
    card: Image.Image, foil: Image.Image, definition: Definition, name: str, harness: str, accent: Colour
) -> None:
    draw, width = ImageDraw.Draw(card), _RIGHT - _LEFT
    size = next((size for size in range(88, 44, -4) if _width(name, size) <= width), 44)
    title = _fitted(name, size, width)
    draw.text(_at(_LEFT, 868), title, _PAPER, _font(title, size), "ls", stroke_width=size // 32)
    left = _LEFT
    for label, filled in ((harness, True), (definition.model, False)):
        if (text := _fitted(drawable(label), 26, _RIGHT - left - 40)) not in ("", "…"):
            right = left + int(_width(text, 26)) + 40
            draw.rounded_rectangle(
                _scaled((left, 902, right, 952)), 25 * _SCALE, accent if filled else None, accent, 2 * _SCALE
            )
            draw.text(_at(left + 20, 936), text, _INK if filled else accent, _font(text, 26), "ls")
            left = right + 14
    for row, line in enumerate(_wrapped(drawable(definition.instructions[:600]), 27, width, 3)):
        draw.text(_at(_LEFT, 1012 + 38 * row), line, _MUTED, _font(line, 27), "ls")
    card.paste(foil, mask=_rounded((_LEFT, 1126, _RIGHT, 1128), 0))
    draw.text(_at(_LEFT, 1172), "B U Z Z   A G E N T", accent, _font("", 20), "ls")
    draw.text(_at(_RIGHT, 1172), "Import this file to get your own", _MUTED, _font("", 20), "rs")


def _foil(hue: float) -> Image.Image:
    """Diagonal bands of shifting colour, with bright streaks."""
    width, height = SIZE[0] // 10, SIZE[1] // 10
    foil = Image.new("RGB", (width, height))
    along = [(x + 0.7 * y) / (width + 0.7 * height) for y in range(height) for x in range(width)]
    foil.putdata(
        [_colour(hue + 0.16 * math.sin(9 * at), 0.74 + 0.13 * math.sin(31 * at) ** 3, 0.85) for at in along]
    )
    return foil.resize((SIZE[0] * _SCALE, SIZE[1] * _SCALE), Image.Resampling.BICUBIC)


def _portrait(picture: Path) -> Image.Image:
    side = (_RIGHT - _LEFT) * _SCALE
    with Image.open(picture) as image:
        fitted = ImageOps.fit(image.convert("RGBA"), (side, side), Image.Resampling.LANCZOS)
    return Image.alpha_composite(Image.new("RGBA", fitted.size, _PAPER), fitted)


def _tile(letter: str, hue: float) -> Image.Image:
    """The name's first letter in one cell of a honeycomb."""
    side = (_RIGHT - _LEFT) * _SCALE
    centre, cell = side / 2, side / 13
    glow = ImageChops.invert(Image.radial_gradient("L")).resize((side, side), Image.Resampling.BICUBIC)
    tile = ImageOps.colorize(glow, _colour(hue + 0.1, 0.13, 0.6), _colour(hue, 0.52, 0.72))
    draw = ImageDraw.Draw(tile, "RGBA")
    for row in range(-5, 6):
        for column in range(-5, 6):
            at = (centre + (column + row % 2 / 2) * cell * math.sqrt(3), centre + row * cell * 1.5)
            shade = zlib.crc32(f"{letter}{row},{column}".encode()) % 26
            draw.regular_polygon((at, cell * 0.94), 6, 30, (255, 255, 255, shade))
    shadow = Image.new("L", tile.size)
    ImageDraw.Draw(shadow).regular_polygon((centre, centre + 24, side * 0.33), 6, 30, 150)
    tile.paste(_INK, mask=shadow.filter(ImageFilter.BoxBlur(36)))
    draw.regular_polygon((centre, centre, side * 0.33), 6, 30, _PAPER)
    draw.text((centre, centre), letter, _colour(hue, 0.27, 0.6), _font(letter, 270), "mm", stroke_width=8)
    return tile


def _wrapped(text: str, size: int, width: int, count: int) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and len(lines) < count and _width(f"{lines[-1]} {word}", size) > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return [_fitted(line, size, width) for line in lines]


def _fitted(text: str, size: int, width: int) -> str:
    if _width(text, size) <= width:
        return text
    starts = (text[:end].rstrip() + "…" for end in range(min(len(text), 120), 0, -1))
    return next((start for start in starts if _width(start, size) <= width), "…")


def _width(text: str, size: int) -> float:
    return _font(text, size).getlength(text) / _SCALE


def _font(text: str, size: int) -> Font:
    return font_for(text, size * _SCALE)


def _rounded(box: Box, radius: int) -> Image.Image:
    mask = Image.new("L", (SIZE[0] * _SCALE, SIZE[1] * _SCALE))
    ImageDraw.Draw(mask).rounded_rectangle(_scaled(box), radius * _SCALE, 255)
    return mask


def _at(x: int, y: int) -> tuple[int, int]:
    return x * _SCALE, y * _SCALE


def _scaled(box: Box) -> Box:
    return *_at(*box[:2]), *_at(*box[2:])


def _colour(hue: float, lightness: float, saturation: float) -> Colour:
    red, green, blue = (round(part * 255) for part in colorsys.hls_to_rgb(hue % 1, lightness, saturation))
    return red, green, blue
