"""The one query for a batch of pull requests, and what its answer means."""

import time
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from buzznode.plugins.api import BuzzError
from buzznode.plugins.github.gh import Answer, Gh, Json, Overloaded
from buzznode.plugins.github.links import Link
from buzznode.plugins.github.records import (
    Check,
    Comment,
    Details,
    File,
    Level,
    Reading,
    Result,
    Reviewer,
    State,
    Thread,
)
from buzznode.plugins.github.text import body, github_link, line

_NAME_CHARACTERS = 100
_PARAMETERS = "$owner#: String!, $name#: String!, $number#: Int!, $feedback#: Boolean!, $details#: Boolean!"
_SELECTION = (
    "pull#: repository(owner: $owner#, name: $name#) { pullRequest(number: $number#) "
    "{ ...State ...Feedback @include(if: $feedback#) ...Details @include(if: $details#) } }"
)
_RESULTS: dict[str, Result] = {  # whatever else a check ends in is a failure
    "SUCCESS": "passed",
    "COMPLETED": "passed",
    **dict.fromkeys(("NEUTRAL", "SKIPPED", "STALE"), "skipped"),
    **dict.fromkeys(("EXPECTED", "IN_PROGRESS", "PENDING", "QUEUED", "REQUESTED", "WAITING"), "pending"),
}
_VERDICTS = {"APPROVED": "approved", "CHANGES_REQUESTED": "requested changes"}


async def read_pulls(gh: Gh, wanted: Mapping[Link, Set[Level]]) -> dict[Link, Reading | str]:
    """Each one's reading, or why there is none."""
    variables: Json = {}
    for at, (link, levels) in enumerate(wanted.items()):
        variables |= {f"owner{at}": link.owner, f"name{at}": link.repository, f"number{at}": link.number}
        variables |= {f"{level}{at}": level in levels for level in ("feedback", "details")}
    try:
        answer = await gh.ask(pulls_query(len(wanted)), variables)
    except BuzzError as error:
        if isinstance(error, Overloaded) and len(wanted) > 1:  # one flooded with comments must not spoil all
            return {link: (await read_pulls(gh, {link: levels}))[link] for link, levels in wanted.items()}
        return dict.fromkeys(wanted, str(error))
    return {link: _reading(answer, f"pull{at}", wanted[link]) for at, link in enumerate(wanted)}


def pulls_query(count: int) -> str:
    parameters, selections = (
        "\n".join(part.replace("#", str(at)) for at in range(count)) for part in (_PARAMETERS, _SELECTION)
    )
    fragments = Path(__file__).with_name("pulls.graphql").read_text(encoding="utf-8")
    return f"query Pulls({parameters}) {{\nviewer {{ login }}\n{selections}\n}}\n{fragments}"


def _reading(answer: Answer, alias: str, levels: Set[Level]) -> Reading | str:
    pull = (answer.data.get(alias) or {}).get("pullRequest")
    for error in answer.errors_in(alias):
        # A part that is missing would pass for no checks or no comments. A team's name can be done without.
        if error.get("type") != "NOT_FOUND" and "requestedReviewer" not in error["path"]:
            return f"GitHub refused: {line(str(error.get('message')))}"
    if pull is None:
        return f"GitHub has no such pull request, or the account {answer.viewer} may not see it."
    try:
        feedback = (
            sorted(_feedback(pull, answer.viewer), key=lambda c: c.at) if "feedback" in levels else None
        )
        return Reading(time.time(), _state(pull), feedback, _details(pull) if "details" in levels else None)
    except (AttributeError, KeyError, TypeError) as error:
        return f"GitHub's answer was not understood ({error!r})."


def _state(pull: Json) -> State:
    rollup = pull["statusCheckRollup"]
    contexts: Json = rollup["contexts"] if rollup else {"totalCount": 0, "nodes": []}
    runs = _latest_runs(_nodes(contexts))
    results = {run.result for run in runs}
    if unlisted := contexts["totalCount"] - len(contexts["nodes"]):
        counts = [*(contexts["checkRunCountsByState"] or ()), *(contexts["statusContextCountsByState"] or ())]
        results |= {"pending" for each in counts if each["count"] and _result(each["state"]) == "pending"}
        results.add(_result(rollup["state"]))
    checks: Any = next((worst for worst in ("failed", "pending") if worst in results), "passed")
    return State(
        title=line(pull["title"]),
        state="draft" if pull["isDraft"] and pull["state"] == "OPEN" else pull["state"].lower(),
        head=line(pull["headRefOid"]),
        checks=checks if results else "none",
        settled=bool(results) and "pending" not in results,
        conflicts={"CONFLICTING": True, "MERGEABLE": False}.get(pull["mergeable"]),
        runs=runs,
        unlisted_runs=unlisted,
    )


def _latest_runs(contexts: list[Json]) -> list[Check]:
    """GitHub also lists the runs that a later one has replaced, cancelled ones among them."""
    runs: dict[str, Check] = {}
    for run in sorted(contexts, key=lambda run: run.get("databaseId") or 0):
        if run["__typename"] == "CheckRun":
            workflow = run["checkSuite"]["workflowRun"]
            name = f"{workflow['workflow']['name']} / {run['name']}" if workflow else run["name"]
            key, url = f"{run['checkSuite']} {name}", run["permalink"]
            result = _result(run["conclusion"] if run["status"] == "COMPLETED" else "PENDING")
        else:
            key = name = run["context"]
            result, url = _result(run["state"]), run["targetUrl"]
        runs[key] = Check(line(name, _NAME_CHARACTERS), result, github_link(url))
    return list(runs.values())


def _result(state: str) -> Result:
    return _RESULTS.get(state, "failed")


def _feedback(pull: Json, viewer: str) -> Iterator[Comment]:
    def comment(node: Json, action: str, at: str) -> Comment:
        author = _login(node["author"])
        return Comment(
            id=line(node["id"]),
            author=author,
            is_user=bool(node["author"]) and node["author"]["__typename"] == "User",
            is_mine=author.lower() == viewer.lower(),
            action=action,
            path=line(node.get("path", "")),
            body=body(node["body"]),
            url=github_link(node["url"]),
            at=at,
        )

    for node in _nodes(pull["comments"]):
        yield comment(node, "commented", node["createdAt"])
    for review in _nodes(pull["reviews"]):
        if at := review["submittedAt"]:  # or else it is the viewer's own draft
            # GitHub wraps every comment on a line in a review, which may say nothing itself.
            if review["body"].strip() or review["state"] in _VERDICTS:
                yield comment(review, _VERDICTS.get(review["state"], "reviewed"), at)
            yield from (comment(node, "commented", at) for node in _nodes(review["comments"]))


def _details(pull: Json) -> Details:
    # A verdict outlasts its reviewer's later comments, and a new request outranks both.
    reviews = [*_nodes(pull["latestReviews"]), *_nodes(pull["latestOpinionatedReviews"])]
    reviewers = {
        _login(each["author"]): each["state"].lower() for each in reviews if each["state"] != "PENDING"
    }
    for request in _nodes(pull["reviewRequests"]):
        who = request["requestedReviewer"] or {"name": "A team"}
        reviewers[line(who["name"]) if "name" in who else _login(who)] = "requested"
    return Details(
        author=_login(pull["author"]),
        branch=line(pull["headRefName"]),
        base=line(pull["baseRefName"]),
        files_changed=pull["changedFiles"],
        additions=pull["additions"],
        deletions=pull["deletions"],
        files=[
            File(line(file["path"]), file["additions"], file["deletions"]) for file in _nodes(pull["files"])
        ],
        review_decision=pull["reviewDecision"] and pull["reviewDecision"].lower(),
        reviewers=[Reviewer(*pair) for pair in reviewers.items()],
        unresolved_threads=[
            Thread(
                line(thread["path"]), _login(first["author"]), line(first["body"]), github_link(first["url"])
            )
            for thread in _nodes(pull["reviewThreads"])
            for first in _nodes(thread["comments"])
            if not thread["isResolved"]
        ],
        merge_state=pull["mergeStateStatus"].lower(),
        auto_merge=pull["autoMergeRequest"] is not None,
    )


def _login(actor: Json | None) -> str:
    if actor is None:
        return "ghost"  # GitHub's name for a deleted account
    login = line(actor["login"], _NAME_CHARACTERS)
    return f"{login.removesuffix('[bot]')}[bot]" if actor["__typename"] == "Bot" else login


def _nodes(connection: Json | None) -> list[Json]:
    return [node for node in (connection and connection["nodes"]) or () if node]
