import json

import pytest

from buzznode.attention.objects import Question, Questions
from buzznode.errors import BuzzError
from tests.support.mock_model import Handler, MockModel

QUESTIONS = {
    "questions": {
        "is_bug": {"question": "Is it a bug report?", "true": "Something is broken."},
        "is_urgent": {"question": "Is it urgent?", "threshold": 0.9},
    }
}


def answering(when, text):
    return {"when": when, "side": True, "steps": [{"say": text}]}


@pytest.fixture
def model():
    rules = [
        answering("it crashes", '{"is_bug": 0.2, "is_urgent": 0}'),
        answering("nice weather", '{"is_bug": 0.1, "is_urgent": 0.8}'),
        answering("on fire", 'Thinking {aloud}.\n```json\n{"is_bug": 0, "is_urgent": 1}\n```'),
        answering("half an answer", '{"is_bug": 0}'),
        answering("out of range", '{"is_bug": -1, "is_urgent": 0}'),
        {"when": "server trouble", "side": True, "steps": [{"status": 500}]},
    ]
    with MockModel(rules) as server:
        yield server


async def prompt_for(rig, *texts):
    await rig.watch("w", "event", classifier=QUESTIONS)
    for text in texts:
        await rig.send(text)
    await rig.advance(2)
    return (await rig.until(lambda: rig.turns))[0].prompt


async def test_only_what_reaches_a_threshold_wakes_in_order(rig, model):
    await rig.call("attention.classifier", url=model.url, model="small")
    prompt = await prompt_for(rig, "it crashes", "nice weather", "on fire")
    assert "nice weather" not in prompt
    assert prompt.index("is_bug: yes (probability 0.2, threshold 0.2)") < prompt.index("is_urgent: yes")

    request = next(each for each in model.requests if "it crashes" in each["user"])
    assert (request["model"], request["tools"], "See to duty" in json.dumps(request["body"])) == (
        "small",
        [],
        False,
    )
    assert json.loads(request["user"])["author"] == {"role": "owner", "name": "Ada"}


async def test_what_the_model_cannot_judge_passes_and_says_so(rig, model):
    await rig.call("attention.classifier", url=model.url, model="small")
    prompt = await prompt_for(rig, "half an answer", "out of range", "server trouble")
    assert (prompt.count("This passed unchecked"), "HTTP 500" in prompt) == (3, True)
    assert (await rig.call("attention.classifier"))["error"]


async def test_with_no_model_everything_passes_and_says_so(rig):
    assert "passed unchecked: no classifier model" in await prompt_for(rig, "anything")
    assert "passes unchecked" in (await rig.show("w"))["classifier_note"]


async def test_a_sources_output_is_classified_too(rig, model):
    await rig.call("attention.classifier", url=model.url, model="small")
    await rig.edit_agent(permissions="trusted")
    for text in ("nice weather", "it crashes"):
        await rig.watch_command("echo", text, classifier=QUESTIONS)
        await rig.until(lambda: not list(rig.services.attention.book.watches()))
    assert await rig.history("summary") == ["it crashes"]


async def test_the_key_is_sealed_and_does_not_follow_a_new_url(rig, model):
    with pytest.raises(BuzzError, match="must look like"):
        await rig.call("attention.classifier", url="localhost:1", model="small")
    await rig.call("attention.classifier", url=model.url, model="small", api_key="made-up-key")
    assert b"made-up-key" not in rig.services.db.value("SELECT sealed FROM secrets")
    await rig.call("attention.classifier", url=f"{model.url}/other", model="small")
    assert rig.services.keys.secret("classifier") is None


async def test_a_new_key_is_not_sent_to_the_old_server_while_it_is_saved(rig, model, monkeypatch):
    classifier, write, answer, keys = (
        rig.services.attention.classifier,
        rig.services.db.write,
        Handler.answer,
        [],
    )
    asked = Questions(questions={"q": Question(question="Is it?")})

    async def write_then_ask(work):
        await write(work)
        await classifier.ask(asked, {})

    await classifier.configure(model.url, "small", "old-key")
    monkeypatch.setattr(
        Handler, "answer", lambda it, path: (keys.append(it.headers["Authorization"]), answer(it, path))
    )
    with monkeypatch.context() as patch:
        patch.setattr(rig.services.db, "write", write_then_ask)
        await classifier.configure(f"{model.url}/other", "small", "new-key")
    await classifier.ask(asked, {})
    assert keys == ["Bearer old-key", "Bearer new-key"]
