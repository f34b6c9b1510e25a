"""Telling whether a real agent is ready, and setting one up without a network."""

import subprocess

import pytest

from buzznode.harness.launcher import Launcher
from buzznode.home import Home
from tests.support.mock_model import MockModel
from tests.support.real_agents import INSTALLED, REAL_TYPES, RealAgents


@pytest.fixture
def launcher(tmp_path):
    return Launcher(Home(tmp_path / "home"))


@pytest.mark.parametrize("kind", REAL_TYPES)
async def test_signed_out_is_told_from_ready(kind, launcher, tmp_path, model, monkeypatch):
    if kind != "opencode":  # which offers free models to those without an account
        RealAgents(tmp_path / "stranger", None, [kind]).apply(monkeypatch)
        readiness = await launcher.check(kind)
        assert (readiness.state, readiness.fix) == ("signed_out", launcher.types[kind].sign_in)
    RealAgents(tmp_path / "user", model.url, [kind]).apply(monkeypatch)
    readiness = await launcher.check(kind)
    assert readiness.state == "ready"
    assert readiness.models
    assert model.requests == []


async def test_local_finds_a_server_on_its_usual_port(launcher, tmp_path, monkeypatch):
    RealAgents(tmp_path / "user", None, []).apply(monkeypatch)  # which makes sure that the ports are ours
    assert (await launcher.check("local")).state == "missing"
    with MockModel(port=1234):
        assert (await launcher.check("local")).models == ("mock",)


@pytest.fixture
def archive(tmp_path):
    subprocess.run(["tar", "-cf", tmp_path / "pi.tar", "-C", INSTALLED / "pi", "node_modules"], check=True)
    return tmp_path / "pi.tar"


async def test_setup_from_an_archive(launcher, archive, tmp_path, model, monkeypatch):
    agents = RealAgents(tmp_path / "user", model.url, ["pi"])
    agents.env["PATH"] = str(INSTALLED / "node-bin")
    agents.apply(monkeypatch)
    assert (await launcher.check("pi")).state == "missing"
    program = await launcher.setup("pi", archive)
    readiness = await launcher.check("pi")
    assert readiness.state == "ready"
    assert str(program) in readiness.found
