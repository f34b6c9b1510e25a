"""What is known of a pull request. Its text is other people's, and was bounded when it was read."""

from typing import Literal

from msgspec import Struct

#: How much is read. `state` comes with every read.
Level = Literal["state", "feedback", "details"]
Result = Literal["passed", "failed", "pending", "skipped"]


class Check(Struct, frozen=True):
    name: str
    result: Result
    url: str


class State(Struct, frozen=True):
    title: str
    state: Literal["open", "draft", "merged", "closed"]
    head: str
    checks: Literal["passed", "failed", "pending", "none"]  # `failed` from the first failure on
    settled: bool  # there are checks, and none is still to finish
    conflicts: bool | None  # `None` while GitHub works it out
    runs: list[Check]
    unlisted_runs: int

    @property
    def is_over(self) -> bool:
        return self.state in ("merged", "closed")

    @property
    def failed(self) -> list[Check]:
        return [run for run in self.runs if run.result == "failed"]


class Comment(Struct, frozen=True):
    id: str
    author: str  # a bot's ends in `[bot]`
    is_user: bool  # and so may belong to an organization
    is_mine: bool  # by the account that gh is signed in to
    action: str  # such as `commented` or `approved`
    path: str  # of the file that it is about, if any
    body: str
    url: str
    at: str  # by GitHub's clock, in ISO 8601


class Reviewer(Struct, frozen=True):
    name: str
    state: str  # `approved`, `changes_requested`, `commented`, `dismissed` or `requested`


class Thread(Struct, frozen=True):
    path: str
    author: str
    body: str
    url: str


class File(Struct, frozen=True):
    path: str
    additions: int
    deletions: int


class Details(Struct, frozen=True):
    author: str
    branch: str
    base: str
    files_changed: int
    additions: int
    deletions: int
    files: list[File]
    review_decision: str | None
    reviewers: list[Reviewer]
    unresolved_threads: list[Thread]
    merge_state: str
    auto_merge: bool


class Reading(Struct, frozen=True):
    """One answer from GitHub. A level that was not asked for is `None`."""

    at: float
    state: State
    feedback: list[Comment] | None = None
    details: Details | None = None
