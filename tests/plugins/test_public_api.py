import ast
from pathlib import Path

import pytest

import buzznode.plugins
from buzznode.plugins import api

BUNDLED = sorted(file.parent for file in Path(buzznode.plugins.__file__).parent.glob("*/__init__.py"))


def private_uses(source, plugin):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith("buzznode"))
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            if module == api.__name__:
                yield from (alias.name for alias in node.names if alias.name not in api.__all__)
            elif node.level > 1 or (
                module.startswith("buzznode") and not f"{module}.".startswith(f"buzznode.plugins.{plugin}.")
            ):
                yield module
        elif isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
            is_own = isinstance(node.value, ast.Name) and node.value.id == "self"
            if not is_own and node.attr not in ("_replace", "_asdict", "_fields"):
                yield node.attr


@pytest.mark.parametrize("folder", BUNDLED, ids=lambda folder: folder.name)
def test_a_bundled_plugin_uses_only_the_public_api(folder):
    uses = {file.name: list(private_uses(file.read_bytes(), folder.name)) for file in folder.rglob("*.py")}
    assert {name: used for name, used in uses.items() if used} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import buzznode.node",
        "from buzznode.errors import BuzzError",
        "from buzznode.plugins.usage import PLUGIN",
        "from ..host import Host",
        "host._runner",
    ],
)
def test_the_check_sees_a_way_around_the_api(source):
    assert list(private_uses(source, "attention"))
