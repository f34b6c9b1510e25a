"""The node as its own process, killed with SIGKILL."""

import random
import sys
from collections import Counter

import psutil
import pytest

from tests.support.node import NodeProcess, on_request, reply

pytestmark = pytest.mark.slow

NAMES = ("Ash", "Birch", "Cedar")


def test_a_mention_acknowledged_just_before_a_kill_gets_one_answer(node_process):
    node_process.run("init")
    node_process.add_agent("Echo", on_request(r"number (\d+)", reply(r"answer \1")))
    for number in range(3):
        node_process.start().call("message.send", channel="general", text=f"@Echo number {number}")
        node_process.stop(kill=True)

    assert node_process.start().settle() == []

    assert sorted(text for text in node_process.texts() if text.startswith("answer")) == [
        "answer 0",
        "answer 1",
        "answer 2",
    ]


def test_200_mentions_with_random_kills_get_one_answer_each(node_process):
    chance, node = random.Random(4), node_process
    answer = [{"pause": 0.005}, reply(r"answer \1."), {"pause": 0.005}]
    rules = [
        # As a model would, when it is told to check first and sees its own answer.
        {"when": r'(?s)"answer (\d+)\.".*<resumed>.*Request: "@\w+ \w+ \1\."', "steps": []},
        on_request(r"work (\d+)", {"write": "work.txt", "text": "x"}, *answer),
        on_request(r"think (\d+)", *answer),
    ]
    node.run("init")
    for name in NAMES:
        node.add_agent(name, *rules)
    node.start()
    threads, kills = [], set(chance.sample(range(200), 10))

    for number in range(200):
        text = f"@{chance.choice(NAMES)} {chance.choice(['work', 'think'])} {number}."
        root = chance.choice(threads[-3:]) if number % 10 else None
        sent = node.call("message.send", channel="general", text=text, reply_to=root)
        threads += [] if root else [sent["event"]["id"]]
        if chance.random() < 0.15:  # so that kills find warm turns too, and not only starting ones
            node.settle()
        if number in kills:
            node.stop(kill=True)
            node.start()
    node.settle()
    resumed = node.json("wakes", "resume", "--all")

    assert node.settle() == []
    answers = Counter(text for root in threads for text in node.texts(thread=root) if text[0] != "@")
    assert answers == {f"answer {number}.": 1 for number in range(200)}, resumed


def test_nothing_that_an_agent_started_outlives_a_kill_and_a_restart(node_process, tmp_path):
    daemon = "import os, time; os.fork() and os._exit(0); os.setsid(); os.closerange(0, 3); time.sleep(600)"
    node_process.run("init")
    rule = on_request("", {"run": [sys.executable, "-c", daemon, str(tmp_path)]}, reply())
    node_process.add_agent("Messy", rule, options=["--permissions", "trusted"])
    node_process.start().run("send", "general", "@Messy go", "--wait")
    (left,) = [
        p
        for p in psutil.process_iter(["cmdline"], ad_value=[])
        if p.info["cmdline"][-2:] == [daemon, str(tmp_path)]
    ]

    node_process.stop(kill=True)
    assert is_alive(left)
    node_process.start()

    assert not is_alive(left)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_second_node_on_the_same_home_names_the_first(node_process):
    node_process.start()

    refusal = node_process.run("up", "--no-open", "--port", 0, status=1).stderr

    assert str(node_process.process.pid) in refusal
    assert node_process.json("status")["running"]


def test_a_busy_port_is_named(node_process, tmp_path):
    port = node_process.start().url.rpartition(":")[2]

    with NodeProcess(tmp_path / "other") as other:
        refusal = other.run("up", "--no-open", "--port", port, status=1).stderr

    assert f"port {port}: it is in use" in refusal
