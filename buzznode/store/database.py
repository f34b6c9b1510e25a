"""One SQLite file: a single writer in a thread, with group commit, and readers that never block it."""

import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any, Generic, NamedTuple, TypeVar

import apsw
import trio

from buzznode.errors import BuzzError
from buzznode.store.formats import Format

T = TypeVar("T")
Connection = apsw.Connection

INLINE_READ_SECONDS = 0.004  # a read that takes longer starts again in a thread
READ_TIMEOUT_SECONDS = 30
_PROGRESS_STEPS = 20_000
_READER_CACHE_KIB = 32_000
_FOLD_PAGES = 16_000
_FOLD_IN_A_LULL_PAGES = 500
_LULL_SECONDS = 0.1
_FAULTS = (
    apsw.FullError,
    apsw.CorruptError,
    apsw.NotADBError,
    apsw.IOError,
    apsw.ReadOnlyError,
    apsw.CantOpenError,
    apsw.BusyError,
)

#: What reading nonsense raises: from a row that is not the JSON it was, to a column that has lost its name.
NONSENSE = (ValueError, LookupError, TypeError, ArithmeticError, apsw.SQLError, apsw.ConstraintError)

logger = logging.getLogger(__name__)


class StorageError(BuzzError):
    """The disk or the file failed. Nothing of the write was kept."""


class Damaged(StorageError):
    def __init__(self, path: Path | str, problem: object) -> None:
        is_node = Path(path).name == "node.db"
        way_out = "Restore it from a backup" if is_node else "`buzznode db repair` rebuilds it"
        super().__init__(f"{path} is damaged: {problem}. {way_out}")
        self.problem = str(problem)


class ReadTimeout(BuzzError):
    pass


class _Job(NamedTuple):
    work: Callable[[Connection], Any]
    done: Callable[[Any, Exception | None], None]


class Database:
    """Use through `open_database`, from the trio thread."""

    def __init__(self, path: Path, file_format: Format) -> None:
        self.path = path
        self.fault: StorageError | None = None  # if the latest commit failed for want of a working disk
        self.on_rollback: Callable[[Connection], None] = lambda db: None
        #: Follows the `done` of each job that has finished by now, before any task runs.
        self.on_reported: Callable[[], None] = lambda: None
        self._writer = _connect_writer(path, file_format)
        self._wal_pages = 0
        self._writer.set_wal_hook(self._note_wal)  # in place of SQLite's own folding, which delays an OK
        self._reader = self._connect_reader()
        self._reader.pragma("cache_size", -_READER_CACHE_KIB)
        self._deadline = float("inf")
        self._reader.set_progress_handler(lambda: perf_counter() > self._deadline, _PROGRESS_STEPS)
        self._idle_readers: list[Connection] = []
        self._long_reads = trio.CapacityLimiter(4)
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._finished: deque[tuple[_Job, tuple[Any, Exception | None]]] = deque()
        self._closed = False
        self._token = trio.lowlevel.current_trio_token()
        self._thread = threading.Thread(target=self._write_forever, name=f"write {path.name}", daemon=True)
        self._thread.start()

    def rows(self, sql: str, *values: Any) -> list[Any]:
        """Run a short, indexed read at once."""
        try:
            return fetch(self._reader, sql, *values)
        except _FAULTS as error:
            raise _named(error, self.path) from None

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row of a short read, or `None`."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def read_nowait(self, work: Callable[[Connection], T]) -> T:
        try:
            return work(self._reader)
        except _FAULTS as error:
            raise _named(error, self.path) from None

    def scan(self, sql: str) -> Iterator[Any]:
        """Rows that are read only once, so that their pages are not kept. Take them all without awaiting."""
        self._reader.pragma("cache_size", 50)
        try:
            with _storage_errors(self.path):
                yield from self._reader.execute(sql)
        finally:
            self._reader.pragma("cache_size", -_READER_CACHE_KIB)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Run a read of any length. `work` may be interrupted and run again.

        Most reads take less time than a hop to a thread, so they finish here without a checkpoint.
        """
        self._deadline = perf_counter() + INLINE_READ_SECONDS
        try:
            return self.read_nowait(work)
        except apsw.InterruptError:
            pass
        finally:
            self._deadline = float("inf")
        return await self.read_in_thread(work, READ_TIMEOUT_SECONDS)

    async def read_in_thread(self, work: Callable[[Connection], T], seconds: float = float("inf")) -> T:
        """Run `work` on one snapshot, off the event loop."""

        def run() -> T:
            def is_late() -> bool:
                trio.from_thread.check_cancelled()
                return perf_counter() > deadline

            deadline = perf_counter() + seconds
            db = self._idle_readers.pop() if self._idle_readers else self._connect_reader()
            db.set_progress_handler(is_late, _PROGRESS_STEPS * 10)
            try:
                db.execute("BEGIN")
                return work(db)
            except apsw.InterruptError:
                raise ReadTimeout("error: query timed out") from None
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")
                self._idle_readers.append(db)

        with _storage_errors(self.path):
            return await trio.to_thread.run_sync(run, limiter=self._long_reads)

    def submit(self, work: Callable[[Connection], T], done: Callable[[T, Exception | None], None]) -> None:
        """Run `work` in a transaction, in the writer's thread; then `done`, in order, in trio's."""
        if self._closed:
            raise trio.ClosedResourceError(f"{self.path} is closed")
        self._jobs.put(_Job(work, done))

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Return once `work` is on disk. Cancellation waits, so the caller always learns the outcome."""
        outcome = Outcome[T]()
        self.submit(work, outcome.settle)
        return await outcome.wait()

    async def execute(self, sql: str, *values: Any) -> list[Any]:
        """Write with one statement, and return what it returns."""
        return await self.write(lambda db: fetch(db, sql, *values))

    def _connect_reader(self) -> Connection:
        # Not memory-mapped: each write would undo the mapping, and a page fault costs more than a read.
        return _connect(self.path, apsw.SQLITE_OPEN_READONLY)

    def _write_forever(self) -> None:
        while job := self._next_job():
            jobs = [job]
            try:
                while job := self._jobs.get_nowait():
                    jobs.append(job)
                self._jobs.put(None)
            except Empty:
                pass
            self._finished += zip(jobs, self._commit(jobs), strict=True)
            self._token.run_sync_soon(self._report)

    def _report(self) -> None:
        for _ in range(len(self._finished)):
            job, (result, error) = self._finished.popleft()
            try:
                job.done(result, error)
            except Exception:
                # Raising from here would end the whole trio run.
                logger.exception("a write's callback failed")
        self.on_reported()

    def _next_job(self) -> _Job | None:
        """Fold the WAL into the file first if it is long, or in a lull, when that delays nobody."""
        if self._wal_pages > _FOLD_IN_A_LULL_PAGES:
            if self._wal_pages < _FOLD_PAGES:
                with suppress(Empty):
                    return self._jobs.get(timeout=_LULL_SECONDS)
            self._wal_pages = 0
            with suppress(apsw.Error):  # it loses nothing, and the next commit tries again
                self._writer.wal_checkpoint()
        return self._jobs.get()

    def _note_wal(self, db: Connection, name: str, pages: int) -> int:
        self._wal_pages = pages
        return apsw.SQLITE_OK

    def _commit(self, jobs: list[_Job]) -> list[tuple[Any, Exception | None]]:
        db = self._writer
        outcomes: list[tuple[Any, Exception | None]] = []
        try:
            with _storage_errors(self.path):
                db.execute("BEGIN IMMEDIATE")
                if len(jobs) == 1:
                    outcomes.append((jobs[0].work(db), None))
                else:
                    outcomes.extend(self._attempt(job) for job in jobs)
                db.execute("COMMIT")
            self.fault = None
        except Exception as error:
            if isinstance(error, StorageError):
                self.fault = error
            outcomes = [(None, error)] * len(jobs)
            try:
                if db.in_transaction:
                    db.execute("ROLLBACK")
                self.on_rollback(db)
            except apsw.Error:
                logger.exception("could not roll back a write to %s", self.path)
        return outcomes

    def _attempt(self, job: _Job) -> tuple[Any, Exception | None]:
        """One job's fault must not undo the others in its group."""
        try:
            with _storage_errors(self.path), self._writer:
                result = job.work(self._writer)
            return result, None
        except StorageError:
            raise
        except Exception as error:
            self.on_rollback(self._writer)
            return None, error

    async def _close(self) -> None:
        self._closed = True
        self._jobs.put(None)
        await trio.to_thread.run_sync(self._thread.join)
        # The writer goes last: the last connection folds the WAL into the file.
        for db in (self._reader, *self._idle_readers, self._writer):
            db.close()


class Outcome(Generic[T]):
    """The result of a write, for a task to wait on."""

    def __init__(self) -> None:
        self._settled = trio.Event()

    def settle(self, result: T, error: Exception | None) -> None:
        self._result, self._error = result, error
        self._settled.set()

    async def wait(self) -> T:
        with trio.CancelScope(shield=True):
            await self._settled.wait()
        if self._error:
            raise self._error
        return self._result


@asynccontextmanager
async def open_database(path: Path, file_format: Format) -> AsyncIterator[Database]:
    with _storage_errors(path):
        database = Database(path, file_format)
    try:
        yield database
    except (Damaged, *NONSENSE):
        database._writer.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # it is left as it was found
        raise
    finally:
        with trio.CancelScope(shield=True):
            await database._close()


def fetch(db: Connection, sql: str, *values: Any) -> list[Any]:
    """Rows, whose types the schema knows and the type checker cannot."""
    return db.execute(sql, values).fetchall()


def insert_rows(db: Connection, insert: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Run `insert VALUES ...` in few statements: each one gives up the GIL and must win it back."""
    start = 0
    while start < len(rows):
        # Powers of two keep the number of prepared statements small.
        count = min(128, 1 << ((len(rows) - start).bit_length() - 1))
        values = tuple(chain.from_iterable(rows[start : start + count]))
        db.execute(_insert_sql(insert, len(rows[0]), count), values)
        start += count


@cache
def _insert_sql(insert: str, width: int, count: int) -> str:
    return f"{insert} VALUES " + ",".join([f"({','.join('?' * width)})"] * count)


def _connect(path: Path, flags: int) -> Connection:
    db = Connection(str(path), flags=flags, statementcachesize=256)
    db.set_busy_timeout(5000)
    # Or SQLite plans a statement afresh each time its LIMIT is bound, which costs more than running it.
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    db.pragma("temp_store", "memory")
    return db


def _connect_writer(path: Path, file_format: Format) -> Connection:
    db = _connect(path, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE)
    try:
        if db.readonly("main"):  # reading it would leave a WAL beside it that stays read-only
            raise apsw.ReadOnlyError("it is read-only")
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # or even a refusal would fold its WAL in
        is_new = not db.execute("SELECT count(*) FROM sqlite_schema").get
        if not is_new:
            file_format.check(db)
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        db.pragma("journal_mode", "wal")
        db.pragma("synchronous", "full")
        db.pragma("fullfsync", True)  # macOS's plain fsync stops at the drive's cache
        db.pragma("secure_delete", True)
        db.pragma("cache_size", -12_000)
        if is_new:
            file_format.create(db)
        file_format.upgrade(db)
        db.pragma("foreign_keys", True)
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def _storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise _named(error, path) from None


def _named(error: apsw.Error, path: Path) -> StorageError:
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return Damaged(path, error)
    if isinstance(error, apsw.BusyError):
        return StorageError(f"another program has locked {path}: close it and try again")
    # SQLite reports that it cannot make or grow the WAL's index as any other I/O error.
    if isinstance(error, apsw.FullError) or (
        isinstance(error, apsw.IOError) and _is_nearly_full(path.parent)
    ):
        return StorageError(f"the disk that holds {path} is full: free some space and try again")
    return StorageError(f"cannot use {path} ({error}): check the disk, and your right to write to the file")


def _is_nearly_full(folder: Path) -> bool:
    from shutil import disk_usage

    with suppress(OSError):
        return disk_usage(folder).free < 64 * 1024
    return False
