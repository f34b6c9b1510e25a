"""Each turn's cost, from the running total that agents report."""

from contextlib import suppress
from pathlib import Path

from buzznode.harness.adapter import count
from buzznode.harness.wire import Json, dig


class Meter:
    """Some agents carry their total over a reload, so the part already counted is kept in a file."""

    def __init__(self, file: Path) -> None:
        self.context: tuple[int, int] | None = None
        self._file = file
        self._counted = 0.0
        self._total: float | None = None

    def begin(self, *, carried_over: bool) -> None:
        with suppress(OSError, ValueError):
            if carried_over:
                self._counted = float(self._file.read_text())
            else:
                self._file.unlink()

    def observe(self, update: Json) -> None:
        used, size = count(update.get("used")), count(update.get("size"))
        if used is not None and size:
            self.context = used, size
        amount = dig(update, "cost", "amount")
        if dig(update, "cost", "currency") == "USD" and type(amount) in (int, float) and 0 <= amount < 2**53:
            self._total = amount

    def take_cost(self) -> float | None:
        """What was spent since the last call, failed turns included. `None` if the agent has not said."""
        total, self._total = self._total, None
        if total is None:
            return None
        cost = total - self._counted if total >= self._counted else total  # else it began again from zero
        self._counted = total
        with suppress(OSError):
            self._file.write_text(repr(total))
        return round(cost, 9)
