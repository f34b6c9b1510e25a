"""The guide that agents read: one Markdown file in `guide/` for each topic, with its title first."""

from pathlib import Path

from buzznode.errors import BuzzError
from buzznode.tools.table import ToolCall, tool

# Read now, because a temp cleaner may later empty the folder that the frozen program unpacked into.
TOPICS = {
    file.stem: file.read_text(encoding="utf-8").strip()
    for file in sorted(Path(__file__).with_name("guide").glob("*.md"))
}
_FIRST = "overview"


@tool(always=True)
async def buzz_help(call: ToolCall, topic: str | None = None) -> str:
    """Read how Buzz and buzznode work, before you answer a question on them. Alone, it lists the topics."""
    topics = {**call.guides, **TOPICS}
    topic = (topic or _FIRST).strip().lower()
    if topic not in topics:
        raise BuzzError(f"the guide has no topic {topic!r}; it has {', '.join(topics)}")
    if topic != _FIRST:
        return topics[topic]
    titles = (
        f"- `{name}`: {text.splitlines()[0].lstrip('# ')}" for name, text in topics.items() if name != topic
    )
    return "\n".join([topics[topic], "", "For more, call `buzz_help` with a `topic`:", *titles])
