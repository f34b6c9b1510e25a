"""The ES modules of static/js/ as one, since thirty requests cost a page more than running them all does.

Each module becomes a function that returns its exports. Only these forms are understood, and imports may not
form a cycle: `import "./a.js";`, `import { a, b } from "./a.js";`, `export` before a function, a class or a
constant, and an `import()` of `../<name>.js`.
"""

import posixpath
import re
from collections.abc import Mapping

_IMPORT = re.compile(r'^import (?:(\{[^}]*\}) from )?"(.+?)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)
_PRELUDE = "const $modules = {}, $import = async (path) => $modules[path.slice(3)];"


def bundle(sources: Mapping[str, str], main: str) -> str:
    """`sources` are by path. `main` runs last, when every other module can be imported."""
    parts: dict[str, str] = {}

    def add(path: str) -> None:
        def link(statement: re.Match[str]) -> str:
            needed = posixpath.normpath(posixpath.join(posixpath.dirname(path), statement[2]))
            add(needed)
            return f'const {statement[1]} = $modules["{needed}"];' if statement[1] else ""

        if path not in parts:
            body = _IMPORT.sub(link, sources[path]).replace("await import(", "await $import(")
            body = f"{_EXPORT.sub('', body)}\nreturn {{ {', '.join(_EXPORT.findall(body))} }};"
            parts[path] = f'$modules["{path}"] = await (async () => {{\n{body}\n}})();'

    for path in sorted(sources, key=main.__eq__):
        add(path)
    return "\n".join([_PRELUDE, *parts.values()])
