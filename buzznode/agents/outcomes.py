"""What becomes of a wake when its turn ends, well or badly. No way out of here is silent."""

import logging
import re
import time
from pathlib import Path

from buzznode.agents.eligibility import is_answered
from buzznode.agents.grants import WAKE_TAG
from buzznode.agents.hops import hops_tag
from buzznode.agents.places import Place
from buzznode.agents.runtime import Runtime
from buzznode.agents.sharing.text_rules import without_credentials
from buzznode.agents.wakes import Wake
from buzznode.chat import posting
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.harness.contract import LAST_OUTPUT
from buzznode.nostr.event import Tag
from buzznode.nostr.threads import ANSWERS_TAG

MAX_ATTEMPTS = 3  # every delivery counts: after a failure, a crash or a steer that went unanswered
FIRST_RETRY_SECONDS = 2
MAX_UNPOSTED_CHARACTERS = 16_000
REPORT_CHARACTERS = 500
# Two parts at least, so that an agent's `/login` stays; and never the path of a URL.
_PATH = re.compile(r"(?<![\w:/.])(~|[A-Za-z]:)?[/\\][^\s/\\]+[/\\][^\s'\"`]*[^\s'\"`.,:;)]")

logger = logging.getLogger(__name__)


def is_owed_an_answer(wake: Wake) -> bool:
    """A person's mention is. An agent's, a rule's match or a watch may well end in silence."""
    return wake.has_message and not wake.is_from_agent and wake.label == "mention" and not wake.posted


async def settle_finished(
    runtime: Runtime, member: Member, place: Place, wakes: list[Wake], said: str
) -> None:
    """The first wake began the turn; the rest were steered into it."""
    for wake in wakes:
        if wake.posted:
            runtime.wakes.move(wake, "answered")
        elif wake is not wakes[0] and wake.attempts < MAX_ATTEMPTS:
            runtime.wakes.move(wake, "queued", "It came as a turn was ending, and gets one of its own.")
        else:
            wake.unposted = said.strip()[:MAX_UNPOSTED_CHARACTERS]
            if (
                is_owed_an_answer(wake)
                and wake.unposted
                and _only_owner_reads(runtime, member.community, place)
            ):
                await post_unposted(runtime, member, place, wake)
            else:
                runtime.wakes.move(wake, "silent", "The turn ended without a reply.")


async def post_unposted(runtime: Runtime, member: Member, place: Place, wake: Wake) -> None:
    """The agent did not choose to post this, so the names in it wake nobody."""
    tags = [[ANSWERS_TAG, wake.cause]] if wake.has_message else []
    await _post(member, place, wake, wake.unposted, tags)
    wake.posted, wake.unposted = True, ""
    runtime.wakes.move(wake, "answered", "The agent did not post, so its last words were posted for it.")


async def settle_failed(
    runtime: Runtime, member: Member, place: Place, wakes: list[Wake], reason: str, *, retryable: bool
) -> None:
    given_up = []
    for wake in wakes:
        if retryable and not (wake.acted or wake.posted) and wake.attempts < MAX_ATTEMPTS:
            wake.not_before = time.time() + FIRST_RETRY_SECONDS * 4 ** (wake.attempts - 1)
            runtime.wakes.move(wake, "queued", f"{reason} It will be tried again.")
        else:
            given_up.append(wake)
    if given_up and place.channel:
        report = f"⚠️ I could not finish. {_for_others(runtime, given_up[0], reason)}"
        try:
            await _post(member, place, given_up[0], report, [["p", runtime.owner.pubkey]])
        except BuzzError as error:
            logger.warning("could not report a failed turn: %s", error)
    for wake in given_up:
        wake.unfinished = wake.posted
        runtime.wakes.move(wake, "answered" if wake.posted else "failed", reason)


def settle_cut_short(runtime: Runtime, community: Community, wake: Wake, why: str) -> None:
    """For a turn that the node ended. Only one that had done nothing yet runs again unasked."""
    if is_answered(wake, community) or (not wake.has_message and _has_posted(wake, community)):
        wake.posted = wake.unfinished = True
        if wake.steered:
            reason = f"{why} in the middle of a turn that this message had joined. It may be unanswered."
            runtime.wakes.move(wake, "interrupted", reason, "resume")
        else:
            runtime.wakes.move(wake, "answered", f"{why} after the reply, before the turn had ended.")
    elif wake.acted or wake.attempts >= MAX_ATTEMPTS:
        runtime.wakes.move(wake, "interrupted", f"{why} in the middle of the turn.", "resume")
    else:
        runtime.wakes.move(wake, "queued")


def _has_posted(wake: Wake, community: Community) -> bool:
    """The tag has no index, so this reads what the agent has written since the wake was made."""
    since = community.log.where("seq > ? AND +author = ?", wake.seq, community.log.names.number(wake.agent))
    return any(wake.mark in entry.event.values(WAKE_TAG) for entry in since)


def _for_others(runtime: Runtime, wake: Wake, reason: str) -> str:
    """A report is read by others and may sync. The whole reason stays with the wake, for the owner."""
    agent, binding = runtime.agents.get(wake.agent), runtime.folders.binding(wake.community, wake.channel)
    folders = (runtime.home.path, Path.home(), agent and agent.config.workspace, binding and binding.folder)
    text = reason.partition(LAST_OUTPUT)[0]
    # By name first, since a folder may have spaces in it.
    for folder in sorted(
        (str(each) for each in folders if each and len(str(each)) > 1), key=len, reverse=True
    ):
        text = text.replace(folder, "…")
    return without_credentials(_PATH.sub("…", text))[:REPORT_CHARACTERS]


def _only_owner_reads(runtime: Runtime, community: Community, place: Place) -> bool:
    channel = community.state.channels.get(place.channel or "")
    if channel is None:
        return False
    readers = community.state.roster if channel.is_open else channel.members
    return all(runtime.is_ours(reader, community) for reader in readers)


async def _post(member: Member, place: Place, wake: Wake, text: str, tags: list[Tag]) -> None:
    channel, tags = member.channel(place.channel or ""), [*tags, hops_tag(wake.hops)]
    await posting.send(member, channel, text, root=place.root, tags=tags, resolve_names=False)
