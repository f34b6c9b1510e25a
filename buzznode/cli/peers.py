"""Peers, as `peer`, `sync` and `status` print them."""

from typing import Any


def label(peer: dict[str, Any]) -> str:
    return f"{peer['address']} ({peer['kind']}, {peer['community']})"


def notes(peer: dict[str, Any]) -> str:
    return "; ".join(filter(None, [peer["problem"], peer["detail"]]))


def state_line(peer: dict[str, Any]) -> str:
    return "; ".join(
        filter(None, [f"{label(peer)}: {peer['state']}, backlog {peer['backlog']}", notes(peer)])
    )


def outcome_line(peer: dict[str, Any]) -> str:
    """For a result of `sync.once`."""
    if peer["in_step"] is None:
        return f"{label(peer)}: paused"
    counts = f"sent {peer['sent']}, received {peer['received']}"
    outcome = counts if peer["in_step"] else f"failed ({counts})"
    return "; ".join(filter(None, [f"{label(peer)}: {outcome}", notes(peer)]))


def incoming_rows(incoming: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if url := incoming["url"]:
        when = "" if incoming["running"] else " once the node runs"
        rows.append(("listening", incoming["problem"] or f"at {url}{when}"))
    if incoming["members"]:
        rows.append(("connected", ", ".join(incoming["members"])))
    return rows
