"""List prices, from the data inside genai-prices. Nothing is ever fetched."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from buzznode.plugins.api import Agent
from buzznode.plugins.usage.histories.reading import Request

_CLAUDE = re.compile(r"(?<=[-/.])claude-.*")


def list_price(request: Request, agent: Agent) -> float | None:
    """`None` for a model with no known price. It blocks, the first time for a third of a second."""
    if not request.model:
        return None
    model, provider, server = request.model, agent.config.options.get("provider"), None
    if agent.config.type == "local":
        # The same model that a provider charges for is free on the owner's own machine.
        provider, server = None, agent.config.options.get("base_url") or "http://localhost"
    elif agent.config.type in ("pi", "opencode") and "/" in model:
        provider, _, model = model.partition("/")
    elif agent.config.type != "goose":
        provider = None  # an imported file may name one that this type does not use
    price = _price(request, model, provider, server)
    if price is None and not server and (resold := _CLAUDE.search(request.model)):
        return _price(request, resold[0], "anthropic", None)
    return price


def _price(request: Request, model: str, provider: str | None, server: str | None) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=request.input + request.cache_read + request.cache_write,
        output_tokens=request.output,
        cache_read_tokens=request.cache_read,
        cache_write_tokens=request.cache_write,
        cache_write_1h_tokens=request.cache_write_1h,
    )
    at = datetime.fromtimestamp(request.at, UTC)
    with suppress(LookupError, ValueError):
        if server:
            price = calc_price(usage, model, provider_api_url=server, genai_request_timestamp=at)
        else:
            price = calc_price(usage, model, provider_id=provider, genai_request_timestamp=at)
        return float(price.total_price) or None
    return None
