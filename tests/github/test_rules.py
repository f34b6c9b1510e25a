import pytest

from buzznode.errors import BuzzError
from buzznode.plugins.github.records import Comment
from buzznode.plugins.github.rules import Authors, policy_of


def comment(author="grace", body="Hello"):
    return Comment("id", author, not author.endswith("[bot]"), author == "me", "commented", "", body, "", "")


@pytest.mark.parametrize(
    ("conditions", "matching", "other"),
    [
        ("author:GRACE", comment(), comment("grace2")),
        ("author:@me", comment("me"), comment()),
        ("author:helper[bot]", comment("helper[bot]"), comment("helper")),
        (r"author:/\[BOT\]$/", comment("helper[bot]"), comment()),
        ("author:/^G/i body:/l{2}o/", comment(), comment(body="HELLO")),
        ("body:/^a b[/ ]\\/$/m", comment(body="x\na b//\ny"), comment(body="a b//y")),
        ("body:/a.b/s", comment(body="a\nb"), comment(body="ab")),
        (r"body:/a\sb/", comment(body="a\u00a0b"), comment(body="a_b")),
        (r"body:/^\ud83e\udd16\u{21}\p{Script=Greek}/u", comment(body="🤖!λ"), comment(body="🤖!l")),
        ("prefix:/ok go author:x", comment(body="\n /ok go author:x!"), comment(body="say /ok go author:x")),
        ("body:/^(a+)+$/", comment(body="a" * 1000), comment(body="a" * 999 + "!")),
    ],
)
def test_conditions(conditions, matching, other):
    policy = policy_of(Authors(f"allow {conditions}", "ignore"))
    assert (policy.allows(matching, None), policy.allows(other, None)) == (True, False)


def test_the_first_rule_that_matches_decides():
    policy = policy_of(Authors("deny prefix:spam\nallow org:a org:B\nallow author:helper[bot]\ndeny"))
    assert [policy.allows(comment(), within) for within in (None, {"a"}, {"a", "b"})] == [None, False, True]
    assert policy.allows(comment(body="spam"), None) is False
    assert [policy.allows(comment(f"{name}[bot]"), {"a", "b"}) for name in ("helper", "x")] == [True, False]


@pytest.mark.parametrize("text", ["\ufeff{}\r\n\r\n", "\n\t{}  \r", "{}\u00a0"])
def test_rules_as_editors_save_them(text):
    policy = policy_of(Authors(text.format("deny\tauthor:@me  prefix:🤖")))
    assert [policy.allows(comment("me", body), None) for body in ("🤖Done", "Done")] == [False, True]


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("permit author:x", "starts with allow or deny"),
        ("allow grace", "'grace' is not a condition"),
        ("allow author:@grace", "not a condition"),
        ("allow org:/a/", "not a condition"),
        ("allow body:hello", "not a condition"),
        ("allow body:/open", "not a condition"),
        ("allow prefix:", "not a condition"),
        ("allow body:/(/", "not a valid pattern"),
        ("allow body:/(a{1000}){1000}/", "not a valid pattern"),
        ("allow body:/a/g", "flags"),
        (r"allow body:/(a)\1/", "backreference"),
        (r"allow body:/(?<n>a)\k<n>/", "backreference"),
        ("allow body:/(?<!a)b/", "lookaround"),
        ("allow body:/(?i)a/", "flags go after"),
        (r"allow body:/\p{L}/", "u flag"),
        (r"allow body:/\ud83e/", "half of a character"),
        *[
            (f"allow body:/{escape}/", "not an escape")
            for escape in (r"\c1", r"\U0041", r"\q", r"\A", r"\x1")
        ],
        ("allow " + " ".join(f"org:o{number}" for number in range(21)), "at most 20 organizations"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(rule, said):
    with pytest.raises(BuzzError, match=f"^line 3: .*{said}"):
        policy_of(Authors(f"allow author:grace\n\n{rule}"))


async def test_refused_rules_leave_the_saved_ones(rig):
    with pytest.raises(BuzzError, match="line 2"):
        await rig.call(
            "plugin.configure", plugin="github", values={"rules": "allow\nnope", "otherwise": "ignore"}
        )
    (tab,) = await rig.call("plugin.tabs", plugin="github")
    assert tab["values"] == {"rules": "deny author:@me prefix:🤖", "otherwise": "wake"}
