import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_command_reference_is_current():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/cli_reference.py"], encoding="utf-8")

    assert (ROOT / "docs/cli.md").read_text("utf-8") == written, "run scripts/cli_reference.py > docs/cli.md"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands():
    script = """
        eval "$(buzznode completion bash)"
        COMP_WORDS=(buzznode agent interr) COMP_CWORD=2
        _buzznode_completion buzznode
        echo "${COMPREPLY[@]}"
    """
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}

    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == "interrupt\n"
