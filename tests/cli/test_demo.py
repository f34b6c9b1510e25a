import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs" / "demo.md"


@pytest.fixture
def presenter(node_process, tmp_path):
    node_process.env["TMPDIR"] = str(tmp_path)
    del node_process.env["BUZZNODE_PASSPHRASE"]
    return node_process


def test_the_story_has_a_handoff_an_approval_and_a_timer_and_leaves_a_program(presenter, tmp_path):
    played = presenter.run("demo", "--headless")

    speakers = re.findall(r"(?m)^(\w+) \(scripted\)", played.stdout)
    assert speakers[:5] == ["Planner", "Builder", "Planner", "Builder", "Planner"]
    assert "You approve: chmod +x honey.py" in played.stderr
    assert played.stdout.endswith("it is time to weigh the Linden hive.\n")
    (program,) = tmp_path.glob("*/honey.py")
    assert subprocess.check_output([sys.executable, program], text=True).split()[:2] == ["Heather", "21.5"]
    assert program.stat().st_mode & 0o100
    assert list(tmp_path.iterdir()) == [program.parent]


@pytest.mark.slow
def test_a_pair_diverges_and_converges_and_can_be_opened_again(presenter):
    played = presenter.run("demo", "--headless", "--pair", "--step", "--keep", "kept", stdin="\n" * 6)

    apart = re.findall(r"(\d+) only on yours, (\d+) only on", played.stderr)
    assert apart == [("0", "0")] * 4 + [("1", "1"), ("0", "0")]
    presenter.env["BUZZNODE_PASSPHRASE"] = re.search(r"passphrase is (\w+)", played.stderr)[1]
    assert "both steps" in presenter.run("search", "PLAN.md done", "--home", "kept/teammate").stdout
    assert "not empty" in presenter.run("demo", "--keep", "kept", status=1).stderr


def test_the_story_in_the_docs_plays_and_a_bad_one_is_named(presenter, tmp_path):
    story = re.search(r"(?s)```toml\n(.*?)```", DOCS.read_text())[1]
    (tmp_path / "good.toml").write_text(story, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "bad.toml").write_text(story.replace("caption", "title"))

    assert "A hive is a home for bees." in presenter.run("demo", "--headless", "--script", "good.toml").stdout
    assert not list(tmp_path.glob("buzznode-*"))
    assert "`title`" in presenter.run("demo", "--headless", "--script", "bad.toml", status=1).stderr


@pytest.mark.slow
def test_a_scene_that_mentions_nobody_is_pointed_out(presenter, tmp_path):
    (tmp_path / "typo.toml").write_text(
        'scenes = [{ you = "@Giude hello" }]\nagents = [{ name = "Guide", rules = [] }]'
    )

    assert "@Giude names no member" in presenter.run("demo", "--headless", "--script", "typo.toml").stderr
