"""systemd's own verifier checks the unit, and a stand-in records what is asked of systemctl."""

import os
import plistlib
import shutil
import subprocess
import sys

import pytest

from buzznode.cli.service_managers import manager_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="installs a systemd unit")


@pytest.fixture
def systemctl(node_process, tmp_path):
    program = tmp_path / "bin" / "systemctl"
    program.parent.mkdir()
    program.write_text(
        '#!/bin/sh\necho "$*" >>"$0.log"\n[ ! -e "$0.fails" ] || { echo no bus >&2; exit 1; }\n'
    )
    program.chmod(0o755)
    node_process.env["PATH"] = f"{program.parent}{os.pathsep}{os.defpath}"
    return program


def test_install_and_uninstall(node_process, systemctl, tmp_path):
    unit = tmp_path / ".config/systemd/user/buzznode.service"

    node_process.run("service", "install", "--home", '100% "my" $home')

    assert f'"--home" "{tmp_path}/100%% \\"my\\" $$home"' in unit.read_text()
    assert node_process.env["BUZZNODE_PASSPHRASE"] not in unit.read_text()
    if shutil.which("systemd-analyze"):
        verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        assert (verified.returncode, "buzznode.service" in verified.stderr) == (0, False), verified.stderr
    node_process.run("service", "uninstall")
    assert not unit.exists()
    assert systemctl.with_suffix(".log").read_text().splitlines() == [
        "--user daemon-reload",
        "--user enable --now buzznode.service",
        "--user disable --now buzznode.service",
    ]


def test_a_failed_install_says_why_and_leaves_nothing(node_process, systemctl, tmp_path):
    systemctl.with_suffix(".fails").touch()

    assert "no bus" in node_process.run("service", "install", status=1).stderr
    assert list(tmp_path.rglob("*.service")) == []


def test_the_launchd_job_keeps_its_arguments_whole():
    command = ["/opt/buzznode", "up", "--home", "/a <b> & c"]

    assert plistlib.loads(manager_for("darwin").define(command, "/bin"))["ProgramArguments"] == command
