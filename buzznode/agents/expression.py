"""The filter expressions of subscription rules.

The language has no loops and no way to build a long string, and it is checked for types when it is saved,
so evaluating one takes time in proportion to its length and the message's.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from buzznode.errors import BuzzError

MAX_BYTES = 4096
MAX_TOKENS = 256  # bounds the depth of the stack as well
_MAX_STRING = 1 << 20

Variables = Mapping[str, Any]
VARIABLES = {"content": str, "author": str, "channel_id": str, "kind": float, "timestamp": float}
_TYPE_NAMES = {str: "text", float: "a number", bool: "true or false"}
_FUNCTIONS: dict[str, tuple[int, type, Callable[..., Any]]] = {
    "str_contains": (2, bool, operator.contains),
    "str_starts_with": (2, bool, str.startswith),
    "str_ends_with": (2, bool, str.endswith),
    "str_len": (1, float, lambda text: len(text.encode())),
    "str_to_lowercase": (1, str, str.lower),
}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
    "^": math.pow,
}
_BINDING = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(_COMPARISONS, 3),
    "+": 4,
    "-": 4,
    "*": 5,
    "/": 5,
    "%": 5,
    "^": 7,
}
_UNARY_BINDING = 6
_TOKEN = re.compile(r'"(?:[^"\\]|\\["\\])*"|[0-9]+(?:\.[0-9]+)?|\w+|&&|\|\||[<>=!]=|\S')


class _Term(NamedTuple):
    type: type
    value: Callable[[Variables], Any]


@lru_cache(maxsize=1024)
def compile_filter(text: str) -> Callable[[Variables], bool]:
    """Raises `BuzzError` for a bad expression. The result may raise `ArithmeticError` or `ValueError`."""
    if len(text.encode()) > MAX_BYTES or len(tokens := _TOKEN.findall(text)) > MAX_TOKENS:
        raise BuzzError(f"a filter has at most {MAX_BYTES} bytes and {MAX_TOKENS} words and symbols")
    tokens = ["", *reversed(tokens)]
    term = _expression(tokens, 0)
    _expect(tokens, "")
    _require(term, bool, "the filter")
    return term.value


def _expression(tokens: list[str], binding: int) -> _Term:
    left = _operand(tokens)
    while _BINDING.get(tokens[-1], 0) > binding:
        symbol = tokens.pop()
        left = _combine(symbol, left, _expression(tokens, _BINDING[symbol]))
    return left


def _combine(symbol: str, left: _Term, right: _Term) -> _Term:
    _require(right, left.type, f"the right side of {symbol}")
    if symbol in _COMPARISONS:
        return _Term(bool, lambda at: _COMPARISONS[symbol](left.value(at), right.value(at)))
    if symbol == "+" and left.type is str:
        return _Term(str, lambda at: (left.value(at) + right.value(at))[:_MAX_STRING])
    _require(left, float if symbol in _ARITHMETIC else bool, f"each side of {symbol}")
    if symbol in _ARITHMETIC:
        return _Term(float, lambda at: _ARITHMETIC[symbol](left.value(at), right.value(at)))
    if symbol == "&&":
        return _Term(bool, lambda at: left.value(at) and right.value(at))
    return _Term(bool, lambda at: left.value(at) or right.value(at))


def _operand(tokens: list[str]) -> _Term:
    token = tokens.pop()
    if token in ("-", "!"):
        inner = _expression(tokens, _UNARY_BINDING)
        _require(inner, float if token == "-" else bool, f"what follows {token}")
        return _Term(inner.type, lambda at: -inner.value(at) if token == "-" else not inner.value(at))
    if token == "(":
        inner = _expression(tokens, 0)
        _expect(tokens, ")")
        return inner
    if token in _FUNCTIONS:
        return _call(token, tokens)
    if token in VARIABLES:
        return _Term(VARIABLES[token], operator.itemgetter(token))
    constant = _constant(token)
    return _Term(type(constant), lambda at: constant)


def _call(name: str, tokens: list[str]) -> _Term:
    arity, result, function = _FUNCTIONS[name]
    arguments = []
    for separator in "(" + "," * (arity - 1):
        _expect(tokens, separator)
        arguments.append(_expression(tokens, 0))
        _require(arguments[-1], str, f"each argument of {name}")
    _expect(tokens, ")")
    return _Term(result, lambda at: function(*(argument.value(at) for argument in arguments)))


def _constant(token: str) -> str | float | bool:
    if token in ("true", "false"):
        return token == "true"
    if len(token) > 1 and token[0] == '"':
        return re.sub(r"\\(.)", r"\1", token[1:-1])
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", token):
        return float(token)
    raise BuzzError(
        f"expected a value, found {_shown(token)}; the names are {', '.join(VARIABLES | _FUNCTIONS)}"
    )


def _expect(tokens: list[str], wanted: str) -> None:
    if (token := tokens.pop()) != wanted:
        raise BuzzError(f"expected {_shown(wanted)}, found {_shown(token)}")


def _require(term: _Term, wanted: type, what: str) -> None:
    if term.type is not wanted:
        raise BuzzError(f"{what} must be {_TYPE_NAMES[wanted]}, not {_TYPE_NAMES[term.type]}")


def _shown(token: str) -> str:
    return f"`{token}`" if token else "the end"
