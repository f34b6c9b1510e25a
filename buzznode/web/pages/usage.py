"""What agents' turns took in tokens and money."""

import msgspec

from buzznode.web.pages import Link, Page, Visit
from buzznode.web.views.agents import type_labels

page = Page()
page.links = lambda visit: [Link("Usage", "/usage", "chart", 60)] if any(visit.node.communities) else []


@page.get("/usage")
async def usage(visit: Visit, days: int = 7) -> str:
    from buzznode.plugins.usage import wording
    from buzznode.plugins.usage.report import Report
    from buzznode.web.views.cost_chart import chart_of

    plugin = next(each for each in await visit.call("plugin.list") if each.name == "usage")
    if plugin.state != "on":
        return visit.render("usage/off.html", plugin=plugin)
    figures = await visit.call("plugin.call", plugin="usage", operation="report", arguments={"days": days})
    report = msgspec.convert(figures, Report)
    return visit.render(
        "usage/usage.html", report=report, chart=chart_of(report), wording=wording, types=type_labels(visit)
    )
