"""The source that waits on a pull request, so that no model has to."""

import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from buzznode.plugins.api import BuzzError, Settings, Source, SourceRun
from buzznode.plugins.github import wording
from buzznode.plugins.github.links import Link, parse_link
from buzznode.plugins.github.members import Members
from buzznode.plugins.github.pulls import POLL_SECONDS, Pulls
from buzznode.plugins.github.records import Comment, Reading, State
from buzznode.plugins.github.rules import Authors, policy_of

PROVIDER = "attention/github-pr"
QUIET_SECONDS = 90
MAX_WAKES = 20
MAX_FAILURES = 30  # rounds in a row, so the time that a laptop sleeps does not count
_MAX_SEEN = 3000  # more than one read can hold
_MAX_PENDING = 100


class Config(Struct, forbid_unknown_fields=True):
    pr: str

    def __post_init__(self) -> None:
        parse_link(self.pr)


class Progress(Struct, frozen=True):
    #: The time of the newest feedback when the watch began. A deletion can bring older into view.
    since: str | None = None
    seen: list[str] = []
    pending: list[Comment] = []  # new, and not denied
    quiet_since: float = 0
    reported: list[str] = []  # as `<head>:<result>`
    wakes: int = 0
    failures: int = 0
    ended: bool = False


def starting_at(reading: Reading, progress: Progress) -> Progress:
    """The feedback that is there already counts as seen."""
    feedback = reading.feedback or []
    since = max((comment.at for comment in feedback), default="")
    return replace(progress, since=since, seen=[comment.id for comment in feedback if comment.at == since])


def with_result(state: State, progress: Progress) -> Progress:
    """The same object, unless CI has settled on a result that the agent has not been given."""
    result = f"{state.head}:{state.checks}"
    is_news = state.settled and result not in progress.reported
    return replace(progress, reported=[*progress.reported, result]) if is_news else progress


class Watcher:
    def __init__(self, pulls: Pulls, members: Members, authors: Settings[Authors]) -> None:
        self._pulls = pulls
        self._members = members
        self._authors = authors

    def source(self) -> Source[Config]:
        return Source(
            name=PROVIDER,
            description=(
                "Wakes you when a GitHub pull request's CI settles, when new feedback has gone quiet, and "
                "when it merges or closes. It needs a signed-in gh. `github_watch_pr` sets one up."
            ),
            config=Config,
            example={"pr": "https://github.com/OWNER/REPO/pull/1"},
            run=self._run,
        )

    async def _run(self, run: SourceRun[Config]) -> None:
        link, progress = parse_link(run.config.pr), run.state(Progress) or Progress()
        if progress.ended:  # the node stopped between the last wake and the watch's completion
            return
        with self._pulls.watching(link) as pull:
            await self._pulls.read(link, "feedback")
            while not progress.ended:
                next_round, before = self._pulls.next_round(), progress
                if problem := pull.problems.get("feedback"):
                    news, progress = await self._after_failure(problem, progress)
                else:
                    news, progress = await self._after_reading(pull.readings["feedback"], progress)
                if news:
                    progress = await _wake(run, link, news, progress)
                elif progress != before:
                    await run.save(progress)
                if not progress.ended:
                    await next_round.wait()

    async def _after_failure(self, problem: str, progress: Progress) -> tuple[list[str], Progress]:
        progress = replace(progress, failures=progress.failures + 1)
        if progress.failures < MAX_FAILURES:
            return [], progress
        allowed, _ = await self._judged(progress.pending)
        reason = f"It could not be read for {MAX_FAILURES * POLL_SECONDS // 60} minutes. {problem}"
        news = [wording.feedback_news(allowed)] if allowed else []
        return [*news, wording.ending(reason)], replace(progress, ended=True)

    async def _after_reading(self, reading: Reading, progress: Progress) -> tuple[list[str], Progress]:
        if progress.since is None:
            progress = starting_at(reading, progress)
        seen, since = set(progress.seen), progress.since or ""
        new = [each for each in reading.feedback or () if each.id not in seen and each.at >= since]
        allowed, held = await self._judged([*progress.pending, *new])
        # Only what would wake the agent breaks the quiet, or a denied author could put a wake off for ever.
        is_stirred = bool({each.id for each in allowed} - seen)
        progress = replace(
            progress,
            seen=[*progress.seen, *(each.id for each in new)][-_MAX_SEEN:],
            pending=[*held, *allowed][-_MAX_PENDING:],
            quiet_since=time.time() if is_stirred else progress.quiet_since,
            failures=0,
        )
        state, news = reading.state, []
        if (told := with_result(state, progress)) is not progress:
            news, progress = [wording.checks_news(state)], told
        if allowed and (news or state.is_over or time.time() - progress.quiet_since >= QUIET_SECONDS):
            news.append(wording.feedback_news(allowed))
            progress = replace(progress, pending=held[-_MAX_PENDING:])
        if state.is_over:
            if held:
                news.append(f"Comments that your owner's rules could not judge, and not shown: {len(held)}.")
            news.append(
                wording.ending(f"It was {state.state}.") + " Finish up, and retire its Interest if done."
            )
            progress = replace(progress, ended=True)
        return news, progress

    async def _judged(self, comments: Sequence[Comment]) -> tuple[list[Comment], list[Comment]]:
        """By the rules as they are now: those that are allowed, and those that cannot be told yet."""
        if not comments:
            return [], []
        try:
            policy = policy_of(self._authors.get())
        except BuzzError:
            return [], list(comments)  # the defaults could let in what the broken rules kept out
        unsure = {each.author for each in comments if policy.allows(each, None) is None}
        memberships = await self._members.of(sorted(unsure), policy.organizations) if unsure else {}
        verdicts = [(each, policy.allows(each, memberships.get(each.author))) for each in comments]
        return [each for each, allows in verdicts if allows], [c for c, allows in verdicts if allows is None]


async def _wake(run: SourceRun[Config], link: Link, news: list[str], progress: Progress) -> Progress:
    progress = replace(progress, wakes=progress.wakes + 1)
    if progress.wakes >= MAX_WAKES and not progress.ended:
        news = [*news, wording.ending(f"It has woken you {MAX_WAKES} times.")]
        progress = replace(progress, ended=True)
    await run.emit("\n\n".join([f"Pull request {link.url}", *news]), state=progress)
    return progress
