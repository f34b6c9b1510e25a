"""Keeps a plugin's faults, and its work, inside the plugin."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import trio

from buzznode.errors import BuzzError

T = TypeVar("T")
_ENDINGS = (trio.Cancelled, KeyboardInterrupt, GeneratorExit)  # the node's own, passing through

logger = logging.getLogger(__name__)


class Fault(BuzzError):
    """An error in a plugin's code, which has been reported."""


class Containment:
    def __init__(self, plugin: str, on_fault: Callable[[], None]) -> None:
        self.plugin = plugin
        self.fault = ""  # the latest
        self.is_closed = False
        self._on_fault = on_fault
        self._scopes: set[trio.CancelScope] = set()

    def report(self, what: str, error: BaseException) -> Fault:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        logger.error("plugin %s failed in %s", self.plugin, what, exc_info=error)
        cause = str(error) if isinstance(error, BuzzError) else f"{type(error).__name__}: {error}"
        self.fault = f"{what}: {cause}"[:1000]
        self._on_fault()
        return Fault(f"the plugin {self.plugin} failed in {self.fault}")

    @contextmanager
    def faults(self, what: str, *passing: type[Exception]) -> Iterator[None]:
        """Let a refusal out as it is. Report any other error, and turn it into a refusal."""
        try:
            yield
        except BaseExceptionGroup as group:
            if not (faults := group.split(_ENDINGS)[1]):
                raise
            raise self.report(what, faults) from None
        except BaseException as error:
            if isinstance(error, (BuzzError, *_ENDINGS, *passing)):
                raise
            raise self.report(what, error) from None

    async def call(self, what: str, work: Callable[[], Awaitable[T]]) -> T:
        """Run the plugin's code until it ends or the plugin is unloaded. Raises only `BuzzError`."""
        scope = trio.CancelScope()
        self._scopes.add(scope)
        try:
            if not self.is_closed:
                with self.faults(what), scope:
                    return await work()
        finally:
            self._scopes.remove(scope)
        raise self.closed()

    async def attempt(self, what: str, work: Callable[[], Awaitable[object]]) -> None:
        """As `call`, where there is no caller to refuse."""
        try:
            await self.call(what, work)
        except Fault:
            pass
        except BuzzError as error:
            if not self.is_closed:
                self.report(what, error)

    def subclass(self, base: type[T], what: str, *passing: type[Exception]) -> type[T]:
        """One whose methods' errors are reported, unless they are of a `passing` type."""

        def watched(method: Callable[..., Any]) -> Callable[..., Any]:
            def call(*args: Any, **kwargs: Any) -> Any:
                with self.faults(what, *passing):
                    return method(*args, **kwargs)

            async def call_async(*args: Any, **kwargs: Any) -> Any:
                with self.faults(what, *passing):
                    return await method(*args, **kwargs)

            return call_async if inspect.iscoroutinefunction(method) else call

        methods = {name: watched(each) for name, each in inspect.getmembers_static(base, inspect.isfunction)}
        return type(base.__name__, (base,), methods)

    def closed(self) -> BuzzError:
        return BuzzError(f"the plugin {self.plugin} is switched off")

    def close(self) -> None:
        self.is_closed = True
        for scope in self._scopes:
            scope.cancel()
