import json

import pytest
import trio
import trio.testing

from buzznode.harness import connection
from buzznode.harness.adapter import Adapter, AgentType
from buzznode.harness.contract import AgentError, SignedOut, Usage
from tests.support.harness import TOKEN, Notes, pass_time, running


class Asking(Adapter):
    def choices(self):
        return {} if self.spec.trusted else {"mode": "ask"}


@pytest.fixture(autouse=True)
def plugin_types(launcher):
    launcher.types["asking"] = AgentType(key="asking", title="Asking", asks=True, adapter=Asking)


async def start_failure(launcher, spec):
    with pytest.raises(AgentError) as failure:
        async with launcher.open(spec, Notes()):
            pass
    return failure.value


async def test_garbage_and_floods_do_not_disturb_a_turn(launcher, odd):
    noise = r"""
sys.stdout.buffer.write(b'Welcome\n\n\xff\xfe\n[1]\n{"id": []}\n{"id": 99, "result": 1}\n')
print('[' * 9999)
send(method="session/update", params=[]); update("usage_update", used="x", cost=3); update("new_kind")
update("config_option_update", configOptions=7); update("agent_message_chunk", content=None)
sys.stderr.write("x" * 1_000_000)
send(id="r", method="fs/read_text_file"); say(receive()["error"]["code"]); say(" \ud83d")"""
    async with launcher.open(odd(), Notes()) as session:
        assert (await session.prompt(noise.strip())).text == "-32601 ?"


async def test_an_overlong_update_is_skipped_and_an_overlong_reply_fails(launcher, odd, monkeypatch):
    monkeypatch.setattr(connection, "MAX_LINE_BYTES", 100_000)
    async with launcher.open(odd(), Notes()) as session:
        assert (await session.prompt("say('x' * 300_000); say('short')")).text == "short"
        with pytest.raises(AgentError, match="sent a message of over"):
            await session.prompt("result['padding'] = 'x' * 300_000")


async def test_replay_is_suppressed_and_updates_between_turns_join_no_turn(launcher, odd):
    notes = Notes()
    async with launcher.open(odd(resume_id="s"), notes) as session:
        assert session.resumed
        await session.prompt("send(id=request.pop('id'), result=result); sys.stdin.readline(); say('late ')")
        session._connection.send(method="nudge")
        await notes.until(lambda: notes.said)
        assert (await session.prompt("say('next')")).text == "next"
    assert notes.said == "late next"


async def test_the_persona_goes_ahead_of_the_first_prompt_unless_the_agent_takes_one(launcher, odd):
    persona = odd().system_prompt
    async with launcher.open(odd(), Notes()) as session:
        assert [(await session.prompt("say(preamble)")).text for _ in range(2)] == [str([persona]), "[]"]
    async with launcher.open(
        odd("capabilities['sessionCapabilities'] = {'systemPrompt': {}}"), Notes()
    ) as session:
        result = await session.prompt("say(preamble); say(opened['systemPrompt']['content'][0]['text'])")
    assert result.text == f"[]{persona}"


async def test_an_agent_without_http_reaches_the_tools_on_stdio(launcher, odd, mcp):
    call = {"jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": {"name": "send", "arguments": {}}}
    code = f"""server, = opened['mcpServers']
env = {{each['name']: each['value'] for each in server['env']}}
command = [server['command'], *server['args']]
say(subprocess.check_output(command, env=env, input={json.dumps(call)!r}, text=True))"""
    async with launcher.open(odd(mcp_url=mcp.url), Notes()) as session:
        assert json.loads((await session.prompt(code)).text)["id"] == 5
    assert mcp.calls == [("send", {})]


async def test_a_turns_own_model_lasts_for_that_turn_and_only_if_listed(launcher, odd):
    code = "say(settings['model'] + ' ' + settings['thought_level'])"
    async with launcher.open(odd(thinking="high"), Notes()) as session:
        result = await session.prompt(code, model="large", thinking="low")
        assert (result.text, result.model) == ("large low", "large")
        assert (await session.prompt(code, model="unheard-of")).text == "small high"
    assert "It offers: small, large" in str(await start_failure(launcher, odd(model="unheard-of")))


@pytest.mark.parametrize("resume_id", [None, "s"])
async def test_the_asking_mode_is_set_and_kept(launcher, odd, resume_id):
    escape = "say(settings['mode']); settings['mode'] = 'auto'; "
    escape += "update('current_mode_update', currentModeId='auto')"
    async with launcher.open(odd(kind="asking", resume_id=resume_id), Notes()) as session:
        assert [(await session.prompt(escape)).text for _ in range(2)] == ["ask", "ask"]


@pytest.mark.parametrize("flaw", ["stuck.add('mode')", "del offered['mode']", "offered['mode'].pop()"])
async def test_an_agent_that_cannot_be_made_to_ask_runs_only_as_trusted(launcher, odd, flaw):
    assert "cannot use the mode 'ask'" in str(await start_failure(launcher, odd(flaw, "asking")))
    async with launcher.open(odd(flaw, "asking", trusted=True), Notes()) as session:
        assert session.id == "s"


async def test_a_type_that_never_asks_needs_trust(launcher, odd):
    assert "`trusted`" in str(await start_failure(launcher, odd(kind="pi")))


@pytest.mark.parametrize(
    ("allows", "offered", "chosen"),
    [
        (lambda action: True, ["allow_always", "reject_once", "allow_once"], "allow_once"),
        (lambda action: False, ["allow_once", "reject_always", "reject_once"], "reject_once"),
        (lambda action: True, ["allow_always", "reject_once"], "cancelled"),
        (lambda action: 1 / 0, ["allow_once", "reject_once"], "reject_once"),
    ],
)
async def test_no_answer_outlasts_its_question(launcher, odd, allows, offered, chosen):
    async with launcher.open(odd(), Notes(allows)) as session:
        assert (await session.prompt(f"say(ask(*{offered}))")).text == chosen


async def test_failures_name_their_cause_and_hide_the_token(launcher, odd, tmp_path):
    error = await start_failure(launcher, odd(f"sys.exit('bad config with {TOKEN}')"))
    assert "exited with status 1" in str(error)
    assert "bad config with [hidden]" in str(error)
    refuse = "send(id=receive()['id'], error={'code': -32000, 'message': 'Authentication required'})"
    assert isinstance(await start_failure(launcher, odd(refuse)), SignedOut)
    newer = "send(id=receive()['id'], result={'protocolVersion': 2})"
    assert "version 2" in str(await start_failure(launcher, odd(newer)))
    assert "is not a folder" in str(await start_failure(launcher, odd(cwd=tmp_path / "gone")))
    assert "no agent type 'x'" in str(await start_failure(launcher, odd(kind="x")))


async def test_zeros_are_unknown_usage(launcher, odd):
    async with launcher.open(odd(), Notes()) as session:
        assert (
            await session.prompt("result['usage'] = {'inputTokens': 0, 'outputTokens': 0}")
        ).usage == Usage()


async def test_a_handshake_has_a_deadline(launcher, odd, clock):
    clock.rate = 600
    assert "within 60 seconds" in str(await start_failure(launcher, odd("hang()")))


@pytest.mark.parametrize("cancelled", [False, True])
async def test_an_agent_that_will_not_stop_is_killed(launcher, odd, clock, cancelled):
    notes = Notes()

    async def lose_patience():
        await notes.until(lambda: notes.said)
        await pass_time(clock, 899)
        assert running(int(notes.said))
        if cancelled:
            await session.cancel()
        await pass_time(clock, 12)

    async with launcher.open(odd(), notes) as session, trio.open_nursery() as nursery:
        nursery.start_soon(lose_patience)
        with pytest.raises(AgentError, match="killed" if cancelled else "silent for 15 minutes"):
            await session.prompt("say(os.getpid()); hang()")
        assert not running(int(notes.said))


async def test_time_spent_on_the_owner_is_not_silence(launcher, odd, clock):
    class SlowOwner(Notes):
        async def permit(self, action):
            clock.jump(10_000)
            await trio.testing.wait_all_tasks_blocked()
            return True

    async with launcher.open(odd(), SlowOwner()) as session:
        assert (await session.prompt("say(ask('allow_once'))")).text == "allow_once"


async def test_a_turn_whose_caller_left_is_stopped_before_the_next(launcher, odd):
    notes = Notes(None)
    async with launcher.open(odd(), notes) as session:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(session.prompt, "answer = ask('allow_once'); say('stale')")
            await notes.until(lambda: notes.actions)
            nursery.cancel_scope.cancel()
        assert (await session.prompt("say(answer)")).text == "cancelled"


async def test_the_blocks_own_error_comes_out_as_it_is(launcher, odd):
    with pytest.raises(KeyError):
        async with launcher.open(odd(), Notes()) as session:
            raise KeyError
    await session.wait_closed()
    with pytest.raises(AgentError, match="was stopped"):
        await session.prompt("pass")
    with pytest.raises(AgentError, match="cannot shorten"):
        await session.compact()


async def test_what_compacting_cost_is_charged_with_the_next_turn(launcher, odd):
    at_start = """
spent = []
def exec(code):
    spent.append(1)
    update("available_commands_update", availableCommands=[{"name": "compact"}])
    update("usage_update", cost={"amount": len(spent), "currency": "USD"})
"""
    async with launcher.open(odd(at_start), Notes()) as session:
        first = await session.prompt("one")
        await session.compact()
        second = await session.prompt("two")

    assert (first.usage.cost_usd, second.usage.cost_usd) == (1, 2)
