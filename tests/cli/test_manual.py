"""The manual names only pages, files, commands and options that exist."""

import re
from pathlib import Path

import click
import pytest

from buzznode.cli.base import ListingGroup
from buzznode.cli.main import buzznode

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def unknown_words(line):
    command, words = buzznode, re.sub(r"\".*?\"|'.*?'|#.*", "", line).split()
    while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words.pop(0)]
    if isinstance(command, ListingGroup):
        command = command.commands["list"]
    options = {"--help", *(name for option in command.params for name in option.opts)}
    return [word for word in re.findall(r"(?<![\w-])--[\w-]+", " ".join(words)) if word not in options]


@each_page
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_commands_exist(page):
    text = page.read_text("utf-8")
    lines = re.findall(r"`buzznode ([^`]+)`", text)
    for block in re.findall(r"(?ms)^```\w*\n(.*?)^```", text):
        lines += re.findall(r"(?m)^buzznode (.*)", block)
    lines = [line for line in lines if not line.startswith(("bundle", "device link 1"))]  # files' first lines

    assert {line: unknown for line in lines if (unknown := unknown_words(line))} == {}


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []
