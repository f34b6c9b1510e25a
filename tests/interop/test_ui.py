"""The UI under outside checkers: axe-core for accessibility, and TypeScript for the scripts' JSDoc types."""

import subprocess
from pathlib import Path

import pytest

import buzznode.web
from tests.support import ui_scene
from tests.support.browser import AXE, NARROW, WIDE, serious_violations

TSC = AXE.parents[1] / "typescript/bin/tsc"


@pytest.mark.parametrize(("theme", "size"), [("light", WIDE), ("dark", WIDE), ("light", NARROW)])
def test_the_chat_pages_have_no_serious_violation(site, browser, theme, size):
    paths = site.run(ui_scene.fill, site.local)
    page = browser.in_general(site)
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size(size)
    found = {name: serious_violations(page) for name in ui_scene.tour(page, site.url, paths)}
    assert len(found) > len(paths)
    assert not any(found.values()), "\n".join(f"{name}: {each}" for name in found for each in found[name])


def test_the_scripts_are_well_typed():
    if not TSC.exists():
        pytest.skip("TypeScript is not installed; run tests/interop/install-axe.sh")
    options = "--noEmit --allowJs --checkJs --strict --noUnusedLocals --target es2023 --module es2022"
    scripts = (Path(buzznode.web.__file__).parent / "static/js").rglob("*.js")
    command = ["node", TSC, *options.split(), "--lib", "es2023,dom,dom.iterable", *scripts]
    checked = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert checked.returncode == 0, checked.stdout + checked.stderr
