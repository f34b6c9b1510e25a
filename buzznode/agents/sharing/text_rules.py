"""What a shared name or instruction may hold. A reader must see all that a model will."""

import re
import unicodedata

from buzznode.errors import BuzzError

# Unicode's property Extended_Pictographic, which neither `re` nor `unicodedata` knows.
_PICTOGRAPH = (
    "\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u2199\u21a9\u21aa\u231a\u231b\u2328\u2388\u23cf\u23e9-\u23f3"
    "\u23f8-\u23fa\u24c2\u25aa\u25ab\u25b6\u25c0\u25fb-\u25fe\u2600-\u2605\u2607-\u2612\u2614-\u2685"
    "\u2690-\u2705\u2708-\u2712\u2714\u2716\u271d\u2721\u2728\u2733\u2734\u2744\u2747\u274c\u274e"
    "\u2753-\u2755\u2757\u2763-\u2767\u2795-\u2797\u27a1\u27b0\u27bf\u2934\u2935\u2b05-\u2b07\u2b1b\u2b1c"
    "\u2b50\u2b55\u3030\u303d\u3297\u3299\U0001f000-\U0001f0ff\U0001f10d-\U0001f10f\U0001f12f"
    "\U0001f16c-\U0001f171\U0001f17e\U0001f17f\U0001f18e\U0001f191-\U0001f19a\U0001f1ad-\U0001f1e5"
    "\U0001f201-\U0001f20f\U0001f21a\U0001f22f\U0001f232-\U0001f23a\U0001f23c-\U0001f23f"
    "\U0001f249-\U0001f3fa\U0001f400-\U0001f53d\U0001f546-\U0001f64f\U0001f680-\U0001f6ff"
    "\U0001f774-\U0001f77f\U0001f7d5-\U0001f7ff\U0001f80c-\U0001f80f\U0001f848-\U0001f84f"
    "\U0001f85a-\U0001f85f\U0001f888-\U0001f88f\U0001f8ae-\U0001f8ff\U0001f90c-\U0001f93a"
    "\U0001f93c-\U0001f945\U0001f947-\U0001faff\U0001fc00-\U0001fffd"
)
_HIDDEN = (
    "\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_SKIN_TONES = "\U0001f3fb-\U0001f3ff"
# The first two branches consume the selectors and joiners that emoji need, so the last never sees them.
_EMOJI_OR_HIDDEN = (
    f"[{_PICTOGRAPH}]\ufe0f?(?:[{_SKIN_TONES}]*\u200d(?=[{_PICTOGRAPH}]))?|[#*0-9]\ufe0f|([{_HIDDEN}])"
)
_CREDENTIALS = {
    "a private key": r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY",
    "an API key": r"\bsk-[\w-]{16}",
    "a Nostr secret key": r"nsec1[02-9ac-hj-np-z]{58}",
    "a GitHub token": r"\bgh[pousr]_[a-z0-9]{36}|\bgithub_pat_\w{36}",
    "a password or token": r"(api[ _-]?key|access[ _-]?token|secret|password)[\"']?\s*[:=]\s*\S{8}",
}


def tidy(text: str) -> str:
    """The same text whichever editor or system saved it."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n")).strip()


def check_visible(what: str, text: str) -> None:
    for found in re.finditer(_EMOJI_OR_HIDDEN, text):
        if found[1]:
            character = f"U+{ord(found[1]):04X} {unicodedata.name(found[1], '')}".strip()
            raise BuzzError(
                f"line {_line_of(found)} of {what} has a control or invisible character ({character})"
            )


def screen(what: str, text: str) -> None:
    """Refuse text that is about to leave this node, if it looks like a credential. It is never quoted."""
    for sort, pattern in _CREDENTIALS.items():
        if found := re.search(pattern, text, re.IGNORECASE):
            raise BuzzError(f"line {_line_of(found)} of {what} looks like {sort}; take it out before sharing")


def without_credentials(text: str) -> str:
    for pattern in _CREDENTIALS.values():
        text = re.sub(rf"(?:{pattern})\S*", "[hidden]", text, flags=re.IGNORECASE)
    return text


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1
