"""Which of the organizations that the rules name a commenter belongs to."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

import trio

from buzznode.plugins.api import BuzzError
from buzznode.plugins.github.gh import Answer, Gh

KEEP_SECONDS = 3600
MAX_FAILURES = 10  # in a row, and then a login is outside those that GitHub will not answer for
_LOGINS_PER_READ = 20
_RETRY_SECONDS = 30  # so that the watches of one round make one attempt


@dataclass
class _Person:
    organizations: frozenset[str] | None = None
    failures: int = 0
    asked_at: float = -inf


class Members:
    def __init__(self, gh: Gh) -> None:
        self._gh = gh
        self._organizations: frozenset[str] = frozenset()
        self._people: dict[str, _Person] = {}
        self._reading = trio.Lock()

    async def of(
        self, logins: Iterable[str], organizations: frozenset[str]
    ) -> dict[str, frozenset[str] | None]:
        """`None` for a login whose memberships cannot be told yet."""
        async with self._reading:
            now, known = time.time(), self._people if organizations == self._organizations else {}
            self._organizations = organizations
            self._people = {
                login: each for login, each in known.items() if now - each.asked_at < KEEP_SECONDS
            }
            people = {login: self._people.setdefault(login, _Person()) for login in logins}
            due = [
                login
                for login, person in people.items()
                if person.organizations is None and now - person.asked_at >= _RETRY_SECONDS
            ]
            for start in range(0, len(due), _LOGINS_PER_READ):
                await self._read(due[start : start + _LOGINS_PER_READ], sorted(organizations))
            return {login: person.organizations for login, person in people.items()}

    async def _read(self, logins: Sequence[str], organizations: Sequence[str]) -> None:
        variables = {f"user{at}": login for at, login in enumerate(logins)}
        variables |= {f"org{at}": name for at, name in enumerate(organizations)}
        try:
            answer = await self._gh.ask(members_query(len(logins), len(organizations)), variables)
        except BuzzError:
            answer = None  # an outage counts against nobody, or it would carry feedback past `deny org:`
        for at, login in enumerate(logins):
            person = self._people[login]
            person.asked_at = time.time()
            if answer:
                _record(person, answer, f"user{at}", organizations)


def members_query(logins: int, organizations: int) -> str:
    names = [*(f"user{at}" for at in range(logins)), *(f"org{at}" for at in range(organizations))]
    parameters = ", ".join(f"${name}: String!" for name in names)
    within = " ".join(f"{name}: organization(login: ${name}) {{ id }}" for name in names[logins:])
    users = "\n".join(f"{name}: user(login: ${name}) {{ {within} }}" for name in names[:logins])
    return f"query Members({parameters}) {{\nviewer {{ login }}\n{users}\n}}"


def _record(person: _Person, answer: Answer, alias: str, organizations: Sequence[str]) -> None:
    if any(error.get("type") != "NOT_FOUND" for error in answer.errors_in(alias)):
        person.failures += 1
        if person.failures < MAX_FAILURES:
            return
    user = answer.data.get(alias) or {}
    person.organizations = frozenset(name for at, name in enumerate(organizations) if user.get(f"org{at}"))
