"""The daily cost chart's geometry, in percent of the plot. A day of unknown cost has no height."""

import math
from typing import NamedTuple

from buzznode.plugins.usage.report import Day, Report

_LABELS = 7  # along the bottom, at most
_GAP = 0.3  # of a day's width
_STEPS = 4


class Slice(NamedTuple):
    series: int  # its place among the report's types
    top: float
    height: float


class Bar(NamedTuple):
    day: Day
    left: float
    slices: list[Slice]
    top: float
    label_number: int | None  # among those with a label, from the right


class Chart(NamedTuple):
    bars: list[Bar]
    width: float  # of a bar
    lines: list[tuple[float, str]]  # how far down, and the amount


def chart_of(report: Report) -> Chart:
    step = _round_step(max(day.total.cost_usd or 0 for day in report.by_day) / _STEPS)
    series = [row.name for row in report.by_type]
    slot, every = 100 / report.days, math.ceil(report.days / _LABELS)
    bars = []
    for number, day in enumerate(report.by_day):
        top, slices = 100.0, []
        for row in sorted(day.by_type, key=lambda row: series.index(row.name)):
            if row.total.cost_usd:
                height = 100 * row.total.cost_usd / (step * _STEPS)
                top -= height
                slices.append(Slice(series.index(row.name), top, height))
        label_number, is_between = divmod(report.days - 1 - number, every)
        bars.append(Bar(day, slot * (number + _GAP / 2), slices, top, None if is_between else label_number))
    decimals = 0 if step >= 1 else 2 if step >= 0.01 else 4
    lines = [(100 - 100 * n / _STEPS, f"${step * n:,.{decimals}f}") for n in range(_STEPS + 1)]
    return Chart(bars, slot * (1 - _GAP), lines if any(bar.slices for bar in bars) else [(100, "")])


def _round_step(least: float) -> float:
    magnitude = 10.0 ** math.floor(math.log10(max(least, 0.0001)))
    return next(magnitude * factor for factor in (1, 2, 3, 5, 10) if magnitude * factor >= least)
