"""Where plugins come from: this package, a folder in the home, and installed packages."""

import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import NamedTuple

from buzznode.errors import BuzzError
from buzznode.home import Home

BUNDLED = "bundled"
ENTRY_POINTS = "buzznode.plugins"
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


class Found(NamedTuple):
    name: str
    origin: str  # `bundled`, a path, or a package's name
    load: Callable[[], object]  # runs its code, and gives what should be a `Plugin`


def plugin_folder(home: Home) -> Path:
    return home.path / "plugins"


def discover(home: Home) -> dict[str, Found]:
    """By name. None of their code runs."""
    found: dict[str, Found] = {}
    for each in (*_bundled(), *_in_folder(plugin_folder(home)), *_installed()):
        if each.name in found:
            problem = f"its name is taken by the plugin from {found[each.name].origin}; rename it"
            each = Found(f"{each.name} ({each.origin})", each.origin, partial(_refuse, problem))
        elif not _NAME.fullmatch(each.name):
            each = each._replace(load=partial(_refuse, "a name has only a-z, 0-9, _ and -; rename it"))
        found[each.name] = each
    return found


def _bundled() -> Iterator[Found]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.ispkg:
            yield Found(module.name, BUNDLED, partial(_import_bundled, module.name))


def _in_folder(folder: Path) -> Iterator[Found]:
    for file in sorted([*folder.glob("*.py"), *folder.glob("*/__init__.py")]):
        path = file if file.parent == folder else file.parent
        if not path.name.startswith((".", "_")):  # editors and archivers leave such files
            name = path.name.removesuffix(".py")
            yield Found(name, str(path), partial(_import_file, name, file))


def _installed() -> Iterator[Found]:
    from importlib.metadata import entry_points

    for point in entry_points(group=ENTRY_POINTS):
        yield Found(point.name, f"package {point.dist.name if point.dist else point.module}", point.load)


def _import_bundled(name: str) -> object:
    return import_module(f"{__package__}.{name}").PLUGIN


def _import_file(name: str, file: Path) -> object:
    """Afresh each time, so that switching a plugin off and on picks up an edit."""
    module_name = f"buzznode_plugin_{name}"
    for stale in [key for key in sys.modules if key.partition(".")[0] == module_name]:
        del sys.modules[stale]
    spec = spec_from_file_location(module_name, file)
    assert spec
    module = sys.modules[module_name] = module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))  # cached bytecode can miss a quick edit
    return getattr(module, "PLUGIN", None)


def _refuse(problem: str) -> object:
    raise BuzzError(problem)
