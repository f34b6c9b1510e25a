"""An ACP agent that misbehaves to order. Each prompt is Python, run here; its argument is run at start."""

import json
import os
import signal
import subprocess
import sys

capabilities = {"loadSession": True}
settings = {"mode": "auto", "model": "small", "thought_level": "low"}
offered = {"mode": ["auto", "ask"], "model": ["small", "large"], "thought_level": ["low", "high"]}
stuck = set()  # settings that seem to change and do not
opened = {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    return json.loads(sys.stdin.readline() or sys.exit())


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": str(text)})


def ask(*kinds):
    choices = [{"optionId": kind, "kind": kind} for kind in kinds]
    params = {"sessionId": "s", "toolCall": {"toolCallId": "t"}, "options": choices}
    send(id="q", method="session/request_permission", params=params)
    while "result" not in (reply := receive()):
        pass
    return reply["result"]["outcome"].get("optionId", "cancelled")


def sleeper(before="", **how):
    """Start a process that runs `before` and never ends, and say its id."""
    code = f"import os, signal\n{before}\nprint(os.getpid(), flush=True)\nsignal.pause()"
    child = subprocess.Popen([sys.executable, "-S", "-c", code], stdout=subprocess.PIPE, **how)
    say(f"{int(child.stdout.readline())} ")


def brood():
    """Say the ids of this process and of descendants that are hard to find."""
    say(f"{os.getpid()} ")
    sleeper(start_new_session=True, env={})
    sleeper("if os.fork(): os._exit(0)", start_new_session=True)
    sleeper("if os.fork(): os._exit(0)", process_group=0, env={})


def hang():
    signal.pause()


def options():
    return [
        {
            "id": f"my-{name}",
            "category": name,
            "currentValue": settings[name],
            "options": [{"value": value} for value in values],
        }
        for name, values in offered.items()
    ]


exec(sys.argv[1])
while True:
    request = receive()
    method, params, result = request.get("method"), request.get("params"), {}
    if method == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": capabilities}
    elif method in ("session/new", "session/load"):
        opened = params
        say("replayed")
        result = {"sessionId": "s", "configOptions": options()}
    elif method == "session/set_config_option":
        name = params["configId"].removeprefix("my-")
        if params["value"] not in offered[name]:
            send(id=request["id"], error={"code": -32602, "message": "Invalid params"})
            continue
        if name not in stuck:
            settings[name] = params["value"]
        result = {"configOptions": options()}
    elif method == "session/prompt":
        *preamble, code = params["prompt"][0]["text"].split("\n\n")
        result = {"stopReason": "end_turn"}
        exec(code)
    if method and "id" in request:
        send(id=request["id"], result=result)
