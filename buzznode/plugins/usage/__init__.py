"""The Usage plugin: what agents' turns took in tokens and money."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from buzznode.plugins.api import Agent, Host, OwnerCall, Plugin, Section, Tab, TurnRecord

Days = Annotated[int, msgspec.Meta(ge=1, le=366)]


def setup(host: Host) -> None:
    # This module is imported at every start, and the rest only once it is needed.

    async def meter(record: TurnRecord) -> None:
        from buzznode.plugins.usage.meter import measure

        await measure(host, record)

    async def report(call: OwnerCall, days: Days = 7) -> object:
        """Totals for the last days, today included, and for as many days before them."""
        from buzznode.plugins.usage.report import make_report

        return await make_report(host, call.community, days)

    async def summary(call: OwnerCall, days: Days = 7) -> Sequence[Section]:
        """The report in words."""
        from buzznode.plugins.usage.report import make_report
        from buzznode.plugins.usage.wording import sections

        return sections(await make_report(host, call.community, days))

    async def view(agent: Agent | None, community: str) -> Sequence[Section]:
        return [part for days in (7, 30) for part in await summary(OwnerCall(community), days)]

    host.add_meter(meter)
    host.add_operation(report)
    host.add_operation(summary)
    host.add_tab(Tab("Usage", view=view))


PLUGIN = Plugin(description="Counts each turn's tokens and cost, for reports and budgets.", setup=setup)
