"""Patterns in JavaScript's syntax, run by RE2, so that no comment can make one slow.

What the two would read differently is either translated or refused.
"""

import re
from collections.abc import Callable

from buzznode.plugins.api import BuzzError

_FLAGS = "imsu"
_PIECES = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\u\{[0-9a-fA-F]{1,6}\}"
    r"|\\x[0-9a-fA-F]{2}|\\c[a-zA-Z]|\\[pP]\{[\w=]+\}|\\.|\[\^?|\(\?(?:<[=!]|.)?|."
)
# JavaScript's `\s`, and all else. RE2's own knows only ASCII.
_SPACE = r"\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}"
_NOT_SPACE = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}"
    r"\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}"
)
_EMPTY_CLASSES = {"[": r"[^\x00-\x{10ffff}]", "[^": r"[\x00-\x{10ffff}]"}


def compile_pattern(source: str, flags: str) -> Callable[[str], bool]:
    """Raises `BuzzError`."""
    import re2

    if set(flags) - set(_FLAGS) or len(set(flags)) < len(flags):
        raise BuzzError(f"a pattern's flags are any of {', '.join(_FLAGS)}, not {flags!r}")
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    modes = flags.replace("u", "")
    try:
        pattern = re2.compile(f"(?{modes})" * bool(modes) + _translated(source, "u" in flags), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").partition(":")[0]
        raise BuzzError(f"/{source}/ is not a valid pattern: {reason}") from None
    return lambda text: pattern.search(text) is not None


def _translated(source: str, is_unicode: bool) -> str:
    pieces: list[str] = []
    in_class = False
    for piece in _PIECES.findall(source):
        if piece.startswith("\\"):
            piece = _escape(piece, in_class, is_unicode)
        elif in_class and piece.endswith("]"):
            in_class = False
            piece = _EMPTY_CLASSES[pieces.pop()] if piece == "]" and pieces[-1] in _EMPTY_CLASSES else piece
        elif in_class:
            piece = piece.replace("[", r"\[")  # or RE2 would see a POSIX class
        elif piece.startswith("["):
            in_class = True
        elif piece in ("(?=", "(?!", "(?<=", "(?<!"):
            raise BuzzError(f"lookaround, such as {piece}, is not allowed in a pattern")
        elif piece.startswith("(?") and piece not in ("(?:", "(?<"):
            raise BuzzError(f"{piece} is not allowed in a pattern; flags go after its closing /")
        pieces.append(piece)
    return "".join(pieces)


def _escape(piece: str, in_class: bool, is_unicode: bool) -> str:
    letter, rest = piece[1:2], piece[2:]
    if rest.startswith("{") and not is_unicode:
        raise BuzzError(f"{piece} needs the pattern's u flag")
    match letter:
        case "s" | "S":
            ranges = _SPACE if letter == "s" else _NOT_SPACE
            return ranges if in_class else f"[{ranges}]"
        case "b" if in_class:
            return r"\x08"
        case "u" if rest.startswith("{"):
            return rf"\x{rest}"
        case "u" if rest:
            character = bytes.fromhex(piece.replace(r"\u", "")).decode("utf-16-be", errors="ignore")
            if not character:
                raise BuzzError(f"{piece} is half of a character")
            return rf"\x{{{ord(character):x}}}"
        case "c" if rest:
            return rf"\x{ord(rest) % 32:02x}"
        case "p" | "P" if rest:
            return rf"\{letter}{{{rest[1:].rpartition('=')[2]}"
        case "x" if rest:
            return piece
        case _ if letter in "123456789k":
            raise BuzzError(f"a backreference, such as {piece}, is not allowed in a pattern")
        case _ if letter in "0bBdDwWfnrtv" or (letter.isascii() and not letter.isalnum()):
            return piece
    raise BuzzError(f"{piece} is not an escape that a pattern may use")
