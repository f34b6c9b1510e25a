"""GraphQL through the `gh` command, which holds the user's sign-in so that the node never does."""

import json
import time
from typing import Any, NamedTuple

import trio

from buzznode.plugins.api import BuzzError, CannotStart, Completed, Processes
from buzznode.plugins.github.text import line

DEADLINE_SECONDS = 30
MISSING = "The GitHub CLI, gh, is not on the node's PATH. Install it, then run `gh auth login`."
SIGNED_OUT = "The GitHub CLI is signed out. Run `gh auth login` in a terminal."
REJECTED = "GitHub no longer accepts the GitHub CLI's sign-in. Run `gh auth login` in a terminal."
OFFLINE = "GitHub cannot be reached."

# GH_HOST must not send a github.com question elsewhere, and other settings would decorate the JSON.
_COMMAND = ("gh", "api", "graphql", "--hostname", "github.com", "--input", "-")
_ENVIRONMENT = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "0"}
_SIGN_IN_STATUS = 4
_NETWORK_FAULTS = ("error connecting to", "dial tcp", "read tcp")

Json = dict[str, Any]


class Overloaded(BuzzError):
    """A smaller query might be answered."""


class Answer(NamedTuple):
    data: Json
    errors: list[Json]  # about parts of the query

    @property
    def viewer(self) -> str:
        return line(self.data["viewer"]["login"])

    def errors_in(self, alias: str) -> list[Json]:
        return [error for error in self.errors if (error.get("path") or [None])[0] == alias]


class Gh:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        # How the latest call went.
        self.called_at: float | None = None
        self.viewer = ""
        self.problem = ""

    async def ask(self, query: str, variables: Json) -> Answer:
        """The query must select `viewer { login }`. Raises `BuzzError` unless GitHub answers that much."""
        self.called_at = time.time()
        try:
            answer = _answer(await self._run(json.dumps({"query": query, "variables": variables})))
        except BuzzError as error:
            self.problem = str(error)
            raise
        self.viewer, self.problem = answer.viewer, ""
        return answer

    async def _run(self, request: str) -> Completed:
        with trio.move_on_after(DEADLINE_SECONDS):
            try:
                return await self._processes.run(_COMMAND, stdin=request.encode(), env=_ENVIRONMENT)
            except CannotStart as error:
                if isinstance(error.__context__, FileNotFoundError):
                    raise BuzzError(MISSING) from None
                raise
            except BuzzError as error:  # it printed more than a plugin may take
                raise Overloaded(f"{error}.") from None
        raise BuzzError(f"GitHub did not answer within {DEADLINE_SECONDS} seconds.")


def _answer(done: Completed) -> Answer:
    """gh fails when any part of a query does, and still prints the other parts."""
    try:
        body = json.loads(done.stdout)
    except ValueError:
        body = None
    match body:
        case {"data": {"viewer": {"login": str()}}}:
            return Answer(body["data"], body.get("errors") or [])
        case {"errors": [{"message": str(message)}, *_]}:
            raise (Overloaded if "timeout" in message else BuzzError)(f"GitHub refused: {line(message)}")
    if done.status == _SIGN_IN_STATUS:
        raise BuzzError(SIGNED_OUT)
    if "HTTP 401" in done.stderr:
        raise BuzzError(REJECTED)
    if "HTTP 502" in done.stderr or "HTTP 504" in done.stderr:
        raise Overloaded("GitHub gave up on the request.")
    if any(fault in done.stderr for fault in _NETWORK_FAULTS):
        raise BuzzError(OFFLINE)
    raise BuzzError(f"gh failed: {line(done.stderr) or 'it printed no answer from GitHub'}")
