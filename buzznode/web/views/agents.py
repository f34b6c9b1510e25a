"""The owner's agents and their types, as the pages about them show them."""

from buzznode.agents.registry import Agent
from buzznode.web.api.node import NEED_SETTINGS
from buzznode.web.pages import Visit
from buzznode.web.views.people import Person, person

#: The types' own titles are the subjects of sentences.
_TYPE_LABELS = {"local": "Local model", "acp": "Other ACP agent", "scripted": "Scripted"}


def type_labels(visit: Visit) -> dict[str, str]:
    """By key, with the general ones last."""
    types = visit.node.runner.launcher.types
    named = {key: kind.title for key, kind in types.items() if key not in _TYPE_LABELS}
    return named | {key: label for key, label in _TYPE_LABELS.items() if key in types}


def model_types(visit: Visit) -> dict[str, str]:
    """Those that can run with no command or script."""
    return {key: label for key, label in type_labels(visit).items() if key not in NEED_SETTINGS}


def own_person(visit: Visit, agent: Agent) -> Person:
    """It has its name even in a community that it is not in."""
    tag = "scripted" if agent.config.type == "scripted" else "agent"
    return person(visit, agent.pubkey)._replace(name=agent.config.name, tag=tag)


def channel_choices(visit: Visit) -> list[tuple[str, str]]:
    """Where an agent can be added, or a card posted."""
    open_to_posts = (each for each in visit.me.channels() if not each.is_dm and not each.archived)
    return sorted(((each.id, each.name) for each in open_to_posts), key=lambda pair: pair[1])
