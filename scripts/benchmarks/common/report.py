"""Printing figures as Markdown tables."""

from collections.abc import Sequence


def row(*cells: object) -> None:
    texts = (f"{c:,.{0 if c >= 100 else 2}f}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(texts), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def verdict(holds: bool) -> str:
    return "met" if holds else "missed"


def percentile(samples: Sequence[float], percent: float) -> float:
    return sorted(samples)[min(int(len(samples) * percent / 100), len(samples) - 1)]
