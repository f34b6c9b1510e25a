"""The real agents that `scripts/interop` installs, set up to use a mock model and nothing else.

    agents = RealAgents(tmp_path / "user", model.url, ["claude", "codex"])
    subprocess.Popen([..., "up"], env=agents.env | {"BUZZNODE_HOME": ...})   # or `agents.apply(monkeypatch)`

`agents.env` is a whole environment, in which a node finds those agents on its PATH.
"""

import json
import os
import socket
from pathlib import Path

import psutil

from buzznode.harness.discovery import installed_program
from buzznode.harness.types import bundled_types

INSTALLED = Path(__file__).parents[2] / ".cache" / "interop"
REAL_TYPES = ("claude", "codex", "goose", "pi", "opencode")


def require_isolation():
    """Real agents call home by default, so they run only where loopback is the only network."""
    addressed = {
        name
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family in (socket.AF_INET, socket.AF_INET6)
    }
    if addressed != {"lo"} or not os.environ.get("INTEROP_ISOLATED"):
        raise RuntimeError("real agents run only under `scripts/test --interop`")


def shell_step(kind, command):
    """The mock model's step that makes an agent of this type run a shell command."""
    match kind:
        case "claude":
            return {"tool": "Bash", "args": {"command": command}}
        case "codex":
            return {"tool": "exec_command", "args": {"cmd": command}}
        case "opencode":
            return {"tool": "bash", "args": {"command": command, "description": "Run it"}}
        case "pi":
            return {"tool": "bash", "args": {"command": command}}
    return {"tool": "shell", "args": {"command": command}}


def write_step(kind, path, text):
    """The mock model's step that makes an agent of this type create a file. `text` is one line."""
    match kind:
        case "claude":
            return {"tool": "Write", "args": {"file_path": str(path), "content": f"{text}\n"}}
        case "codex":
            patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
            return shell_step(kind, f"apply_patch <<'EOF'\n{patch}\nEOF")
        case "opencode":
            return {"tool": "write", "args": {"filePath": str(path), "content": f"{text}\n"}}
        case "local":
            return {"tool": "write_file", "args": {"path": str(path), "content": f"{text}\n"}}
    return {"tool": "write", "args": {"path": str(path), "content": f"{text}\n"}}


class RealAgents:
    """A scratch user in `folder`. With `model_url=None` the agents are installed but signed out."""

    def __init__(self, folder, model_url, kinds=REAL_TYPES):
        require_isolation()
        self.home, self.url, self.files = folder, model_url, {}
        (folder / "tmp").mkdir(parents=True)
        real = [kind for kind in kinds if kind in REAL_TYPES]
        path = [*map(_programs, real), INSTALLED / "node-bin", "/usr/bin", "/bin"]
        self.env = {
            "HOME": str(folder),
            "TMPDIR": str(folder / "tmp"),
            "PATH": os.pathsep.join(map(str, path)),
            "LANG": "C.UTF-8",
            **_QUIET,
        }
        for kind in real if model_url else ():
            self.env |= getattr(self, f"_{kind}")()

    def options(self, kind):
        """The options that an agent of this type needs."""
        return {"base_url": f"{self.url}/v1"} if kind == "local" else {}

    def apply(self, monkeypatch):
        """Make `env` this process's environment."""
        for name in os.environ.keys() - {"INTEROP_ISOLATED", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def write(self, name, content):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        self.files[file] = content if isinstance(content, str) else json.dumps(content)
        file.write_text(self.files[file])

    def _claude(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "made-up"}

    def _codex(self):
        self.write(".codex/config.toml", _CODEX_CONFIG.format(url=self.url))
        return {"MOCK_KEY": "made-up"}

    def _goose(self):
        self.write(".config/goose/config.yaml", "GOOSE_PROVIDER: openai\nGOOSE_MODEL: gpt-4o\n")
        return {"OPENAI_HOST": self.url, "OPENAI_API_KEY": "made-up"}

    def _pi(self):
        models = [{"id": name, "reasoning": True} for name in ("mock", "mock2")]
        provider = {"baseUrl": f"{self.url}/v1", "api": "openai-completions", "apiKey": "made-up"}
        self.write(".pi/agent/models.json", {"providers": {"mock": provider | {"models": models}}})
        settings = {"defaultProvider": "mock", "defaultModel": "mock", "enableInstallTelemetry": False}
        self.write(".pi/agent/settings.json", settings | {"retry": {"baseDelayMs": 10}})
        return {}

    def _opencode(self):
        model = {
            "reasoning": True,
            "limit": {"context": 128000, "output": 4096},
            "cost": {"input": 1, "output": 2},
        }
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "made-up"},
            "models": {"mock": model, "mock2": model, "gpt-5-mock": model},
        }
        config = {
            "autoupdate": False,
            "share": "disabled",
            "enabled_providers": ["mock"],
            "model": "mock/mock",
        }
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config | {"provider": {"mock": provider}})}


def _programs(kind):
    return Path(installed_program(_TYPES[kind], INSTALLED / kind)).parent


_TYPES = {kind.key: kind for kind in bundled_types()}

_QUIET = {
    "DO_NOT_TRACK": "1",
    "NO_BROWSER": "1",
    "npm_config_offline": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "GOOSE_DISABLE_KEYRING": "1",
    "GOOSE_TELEMETRY_ENABLED": "false",
    "GOOSE_TELEMETRY_OFF": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    **{
        f"OPENCODE_DISABLE_{part}": "1"
        for part in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    },
}

_CODEX_CONFIG = """\
check_for_update_on_startup = false
model = "mock"
model_provider = "mock"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
request_max_retries = 0
stream_max_retries = 0
[analytics]
enabled = false
[feedback]
enabled = false
"""
