"""The addresses of peers."""

import ipaddress
from urllib.parse import urlsplit

from buzznode.errors import BuzzError


def relay_url(text: str) -> str:
    """In one spelling, since it names the peer."""
    try:
        parts = urlsplit(text.strip())
        scheme = {"http": "ws", "https": "wss"}.get(parts.scheme, parts.scheme)
        url = parts._replace(scheme=scheme, netloc=parts.netloc.lower(), path=parts.path.rstrip("/")).geturl()
        is_plain = url.isascii() and url.isprintable() and not any(each in url for each in " #")
        if scheme in ("ws", "wss") and parts.hostname and not parts.username and parts.port != 0 and is_plain:
            return url
    except ValueError:
        pass
    raise BuzzError(f"{text[:200]!r} is neither an invite link nor an address such as wss://relay.example")


def is_safe_from_onlookers(url: str) -> bool:
    """Whether it is under TLS, or never leaves this machine."""
    parts = urlsplit(url)
    return parts.scheme == "wss" or is_loopback(parts.hostname or "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
