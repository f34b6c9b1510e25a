"""A made-up GitHub. Its data has the shapes of GitHub's schema, which the interop tests run it against."""

import itertools
import json
import time
from datetime import UTC, datetime

import pytest

from buzznode.plugins.processes import Completed, Processes

URL = "https://github.com/acme/rockets/pull/7"
VIEWER = "ada-example"
OFFLINE = Completed(1, b"", "error connecting to api.github.com\ncheck your internet connection\n")
SIGNED_OUT = Completed(4, b"", "To get started with GitHub CLI, please run:  gh auth login\n")

_ids = itertools.count(1000)


def actor(login):
    kind = "Bot" if login and login.endswith("[bot]") else "User"
    return login and {"__typename": kind, "login": login.removesuffix("[bot]")}


def _now():
    return datetime.fromtimestamp(time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class PullRequest(dict):
    def __init__(self, url, title="Retry uploads that time out"):
        self.url = url
        connections = (
            "comments reviews files latestReviews latestOpinionatedReviews reviewRequests reviewThreads"
        )
        self |= {name: {"nodes": []} for name in connections.split()}
        self |= {"title": title, "state": "OPEN", "isDraft": False, "mergeable": "MERGEABLE"}
        self |= {"author": actor(VIEWER), "headRefName": "retry-uploads", "baseRefName": "main"}
        self |= {"changedFiles": 0, "additions": 0, "deletions": 0, "reviewDecision": None}
        self |= {"mergeStateStatus": "CLEAN", "autoMergeRequest": None}
        self.push("9f2c41d")

    def push(self, head):
        self.update(headRefOid=head.ljust(40, "0"), statusCheckRollup=None)

    def check(self, name, conclusion=None):
        """Add a run, which is in progress until it has a conclusion. An earlier run of it stays listed."""
        number = next(_ids)
        run = {"__typename": "CheckRun", "databaseId": number, "name": name, "conclusion": conclusion}
        run["status"] = "COMPLETED" if conclusion else "IN_PROGRESS"
        run["permalink"] = f"https://github.com/acme/rockets/runs/{number}"
        workflow = {"event": "pull_request", "workflow": {"name": "CI"}}
        self._add_context(run | {"checkSuite": {"app": {"slug": "github-actions"}, "workflowRun": workflow}})

    def status(self, context, state, url=None):
        self._add_context(
            {"__typename": "StatusContext", "context": context, "state": state, "targetUrl": url}
        )

    def _add_context(self, node):
        empty = {"totalCount": 0, "nodes": [], "checkRunCountsByState": [], "statusContextCountsByState": []}
        self["statusCheckRollup"] = self["statusCheckRollup"] or {"state": "PENDING", "contexts": empty}
        contexts = self["statusCheckRollup"]["contexts"]
        contexts["totalCount"] += 1
        contexts["nodes"] = [*contexts["nodes"], node][:100]

    def _said(self, author, body):
        number = next(_ids)
        return {"id": f"C_{number}", "author": actor(author), "body": body, "url": f"{self.url}#c{number}"}

    def comment(self, author, body):
        self["comments"]["nodes"].append(self._said(author, body) | {"createdAt": _now()})
        return self["comments"]["nodes"][-1]

    def review(self, author, state, body="", lines=()):
        """`lines` are pairs of a path and a comment on it."""
        comments = [self._said(author, text) | {"path": path} for path, text in lines]
        review = self._said(author, body) | {"state": state, "comments": {"nodes": comments}}
        self["reviews"]["nodes"].append(review | {"submittedAt": None if state == "PENDING" else _now()})
        self["latestReviews"]["nodes"].append(review)
        if state in ("APPROVED", "CHANGES_REQUESTED"):
            self["latestOpinionatedReviews"]["nodes"].append(review)
        self["reviewThreads"]["nodes"] += [
            {"isResolved": False, "path": each["path"], "comments": {"nodes": [each]}} for each in comments
        ]

    def fill(self):
        """As in the middle of a review."""
        for name, conclusion in (("lint", "SUCCESS"), ("test (3.11)", "FAILURE"), ("test (3.13)", None)):
            self.check(name, conclusion)
        self.check("release", "SKIPPED")
        self.status("coverage", "SUCCESS", "https://coverage.example/7")
        self.comment("lint-helper[bot]", "Coverage is unchanged.")
        self.review("grace-example", "APPROVED")
        note = ("uploads/retry.py", "This retries on a 400 too. Only timeouts and 5xx should count.")
        self.review("linus-example", "CHANGES_REQUESTED", "One thing.", [note])
        self["reviewRequests"]["nodes"] = [{"requestedReviewer": {"__typename": "Team", "name": "Storage"}}]
        files = (("uploads/retry.py", 64, 3), ("uploads/client.py", 12, 9), ("tests/test_retry.py", 88, 0))
        self["files"]["nodes"] = [{"path": p, "additions": a, "deletions": d} for p, a, d in files]
        self.update(changedFiles=3, additions=164, deletions=12, reviewDecision="CHANGES_REQUESTED")
        self.update(mergeable="CONFLICTING", mergeStateStatus="DIRTY", autoMergeRequest={"enabledAt": _now()})
        return self


class GitHub:
    """`fault` is what gh gives instead of an answer. Memberships of the `forbidden` logins cannot be read."""

    def __init__(self):
        self.pulls, self.members, self.forbidden = {}, {}, set()
        self.calls, self.fault, self.members_fault = [], None, None
        self.pull = self.open(URL)

    def open(self, url, **fields):
        self.pulls[url] = PullRequest(url, **fields)
        return self.pulls[url]

    async def run(self, command, *, stdin, env):
        variables = json.loads(stdin)["variables"]
        self.calls.append(variables)
        if fault := self.fault or ("user0" in variables and self.members_fault):
            return fault
        data, errors = {"viewer": {"login": VIEWER}}, []
        for at in _numbers(variables, "owner"):
            owner, name, number = (variables[f"{part}{at}"] for part in ("owner", "name", "number"))
            data[f"pull{at}"] = {
                "pullRequest": self.pulls.get(f"https://github.com/{owner}/{name}/pull/{number}")
            }
            if data[f"pull{at}"]["pullRequest"] is None:
                errors.append({"type": "NOT_FOUND", "path": [f"pull{at}", "pullRequest"], "message": "None."})
        for at in _numbers(variables, "user"):
            login = variables[f"user{at}"]
            within = [
                n for n in _numbers(variables, "org") if login in self.members.get(variables[f"org{n}"], ())
            ]
            data[f"user{at}"] = None if login in self.forbidden else {f"org{n}": {"id": "O"} for n in within}
            if login in self.forbidden:
                errors.append({"type": "FORBIDDEN", "path": [f"user{at}"], "message": "Not for you."})
        return Completed(int(bool(errors)), json.dumps({"data": data, "errors": errors}).encode(), "")


def _numbers(variables, prefix):
    return [name.removeprefix(prefix) for name in variables if name.startswith(prefix)]


@pytest.fixture
def github(monkeypatch):
    """It answers in this process, in place of gh."""
    made_up = GitHub()
    monkeypatch.setattr(Processes, "run", staticmethod(made_up.run))
    return made_up
