"""Whose feedback wakes an agent. Anyone can comment on a public pull request."""

import re
from collections.abc import Callable, Set
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from buzznode.plugins.api import BuzzError
from buzznode.plugins.github.patterns import compile_pattern
from buzznode.plugins.github.records import Comment

MAX_ORGANIZATIONS = 20  # one read asks about them all, for several people

_CONDITION = re.compile(
    r"prefix:(?P<prefix>.+)"
    r"|(?P<field>author|body):/(?P<pattern>(?:\\.|\[(?:\\.|[^\]\\])*\]|[^/\\\[])+)/(?P<flags>\w*)(?:\s+|$)"
    r"|(?:author:(?P<login>@me|[\w-]+(?:\[bot\])?)|org:(?P<org>[\w-]{1,39}))(?:\s+|$)",
    re.ASCII,
)
_FORMS = "author:LOGIN, author:@me, author:/PATTERN/, org:NAME, body:/PATTERN/ or prefix:TEXT"


class Authors(Struct):
    rules: Annotated[
        str,
        Meta(
            max_length=20_000,
            title="Rules",
            description=(
                "Anyone can comment on a public pull request, so these decide whose feedback wakes an agent. "
                f"One a line: allow or deny, then any of {_FORMS}. The first match decides."
            ),
            extra_json_schema={"format": "textarea"},
        ),
    ] = "deny author:@me prefix:🤖"
    otherwise: Annotated[
        Literal["wake", "ignore"],
        Meta(title="When no rule matches", description="Whether other feedback wakes the agent."),
    ] = "wake"


class Rule(NamedTuple):
    allows: bool
    tests: list[Callable[[Comment], bool]]
    organizations: set[str]


class Policy(NamedTuple):
    rules: list[Rule]
    otherwise: bool

    @property
    def organizations(self) -> frozenset[str]:
        return frozenset(name for rule in self.rules for name in rule.organizations)

    def allows(self, comment: Comment, memberships: Set[str] | None) -> bool | None:
        """`None` if that depends on its author's organizations, and those are not given."""
        if not comment.is_user:
            memberships = set()
        for rule in self.rules:
            if all(test(comment) for test in rule.tests):
                if rule.organizations and memberships is None:
                    return None
                if rule.organizations.issubset(memberships or ()):
                    return rule.allows
        return self.otherwise


def policy_of(authors: Authors) -> Policy:
    """Raises `BuzzError`, naming the line."""
    return Policy(_rules(authors.rules), authors.otherwise == "wake")


@lru_cache(1)
def _rules(text: str) -> list[Rule]:
    rules: list[Rule] = []
    organizations: set[str] = set()
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        if not line.strip():
            continue
        try:
            rules.append(_rule(line.strip()))
            organizations |= rules[-1].organizations
            if len(organizations) > MAX_ORGANIZATIONS:
                raise BuzzError(f"the rules may name at most {MAX_ORGANIZATIONS} organizations")
        except BuzzError as error:
            raise BuzzError(f"line {number}: {error}") from None
    return rules


def _rule(line: str) -> Rule:
    verb = line.split()[0]
    if verb not in ("allow", "deny"):
        raise BuzzError(f"a rule starts with allow or deny, not {verb[:40]!r}")
    rule, rest = Rule(verb == "allow", [], set()), line.removeprefix(verb).lstrip()
    while rest:
        found = _CONDITION.match(rest)
        if found is None:
            raise BuzzError(f"{rest.split()[0][:60]!r} is not a condition; use {_FORMS}")
        if found["org"]:
            rule.organizations.add(found["org"].lower())
        else:
            rule.tests.append(_test(found))
        rest = rest[found.end() :].lstrip()
    return rule


def _test(found: re.Match[str]) -> Callable[[Comment], bool]:
    if prefix := found["prefix"]:
        return lambda comment: comment.body.lstrip().startswith(prefix.lstrip())
    if login := found["login"]:
        return lambda comment: comment.is_mine if login == "@me" else comment.author.lower() == login.lower()
    if found["field"] == "body":
        in_body = compile_pattern(found["pattern"], found["flags"])
        return lambda comment: in_body(comment.body)
    in_login = compile_pattern(found["pattern"], found["flags"].replace("i", "", 1) + "i")
    return lambda comment: in_login(comment.author)
