"""A study's database: opening it, taking turns at it, outlasting its restarts, and hiding its password."""

import inspect
import sqlite3
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna
import sqlalchemy
from filelock import FileLock
from optuna.exceptions import ExperimentalWarning, StorageInternalError
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from dqnlab.common.errors import InputError

MOST_RETRIES = 2  # of a trial whose worker died
HEARTBEAT_SECONDS, GRACE_SECONDS = 2, 12
_PATIENCE_SECONDS, _RETRY_SECONDS = 60, 0.3  # for a database that has gone away
_PASSING_STATES = ("08", "40", "53300", "57")  # PostgreSQL's: no connection, a conflict, too many clients, a restart
_LOCK_KEY = 0x64716E6C6162  # "dqnlab"


def _cause(error: BaseException) -> Any:
    return error.__cause__ if isinstance(error, StorageInternalError) else error


def _is_outage(error: BaseException) -> bool:
    """Whether waiting may help. It does not for a database that is full, read-only or damaged."""
    cause = _cause(error)
    driver_error: Any = getattr(cause, "orig", None)
    if isinstance(driver_error, sqlite3.Error):
        return getattr(driver_error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    is_passing = (getattr(driver_error, "sqlstate", None) or "08").startswith(_PASSING_STATES)
    return (isinstance(cause, OperationalError) and is_passing) or getattr(cause, "connection_invalidated", False)


def _patient(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def retried(*args: Any, **kwargs: Any) -> Any:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return call(*args, **kwargs)
            except (DBAPIError, StorageInternalError) as error:
                if not _is_outage(error) or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)

    return retried


class _PatientStorage(RDBStorage):
    def record_heartbeat(self, trial_id: int) -> None:
        # In Optuna's own thread a failure would only print a traceback. The trial meets it on its next write.
        is_background = threading.current_thread() is not threading.main_thread()
        with suppress(*(DBAPIError, StorageInternalError) * is_background):
            _patient(super().record_heartbeat)(trial_id)


def _patient_outside_transactions(method: Callable[..., Any]) -> Callable[..., Any]:
    """A transaction that has lost its connection can only begin again, so the method that began it does the waiting."""

    @wraps(method)
    def called(storage: RDBStorage, *args: Any, **kwargs: Any) -> Any:
        is_inside = hasattr(storage, "scoped_session") and storage.scoped_session().in_transaction()
        return (method if is_inside else _patient(method))(storage, *args, **kwargs)

    return called


# A method that is given a session is a part of its caller's transaction, even before that has made a statement.
for _name, _method in vars(RDBStorage).items():
    _is_inherited = inspect.isfunction(_method) and _name not in vars(_PatientStorage)
    if _is_inherited and "session" not in inspect.signature(_method).parameters:
        setattr(_PatientStorage, _name, _patient_outside_transactions(_method))


class Database:
    """Where a study lives. `str` of it is safe to show."""

    def __init__(self, url: str | Path) -> None:
        try:
            self._url = sqlalchemy.make_url(f"sqlite:///{quote(str(url))}" if isinstance(url, Path) else url)
        except (ArgumentError, ValueError):
            raise InputError("--storage is not a database URL, such as postgresql://user@host/database") from None
        if "@" in (self._url.host or "") + (self._url.database or "") and not self._is_file:
            raise InputError("--storage has more than one @; in a password, write it as %40")
        if self._url.drivername in ("postgres", "postgresql"):
            self._url = self._url.set(drivername="postgresql+psycopg")
        if self._url.get_backend_name() != "postgresql" and not (
            self._is_file and self._url.database not in (None, "", ":memory:")
        ):
            raise InputError("--storage must be a postgresql:// URL, or sqlite:///FILE")

    @property
    def _is_file(self) -> bool:
        return self._url.get_backend_name() == "sqlite"

    def may_exist(self) -> bool:
        return not self._is_file or Path(str(self._url.database)).exists()

    def __str__(self) -> str:
        url = self._url.set(drivername=self._url.get_backend_name(), query={})
        return f"sqlite:///{url.database}" if self._is_file else url.render_as_string(hide_password=True)

    def _engine_options(self) -> dict[str, Any]:
        return {"connect_args": {"timeout": 60} if self._is_file else {"connect_timeout": 5}, "pool_pre_ping": True}

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the database's failures into one line without the password."""
        try:
            yield
        except (DBAPIError, StorageInternalError) as error:
            cause = _cause(error)
            reason = str(getattr(cause, "orig", cause)).strip().partition("\n")[0]
            for secret in filter(None, (self._url.password, self._url.query.get("password"))):
                reason = reason.replace(str(secret), "***")
            raise InputError(f"cannot use the database {self}: {reason}") from None

    @contextmanager
    def turn(self, patient: bool = True) -> Iterator[None]:
        """A lock over all of the study's workers, which a killed one gives up."""
        if self._is_file:
            with FileLock(f"{self._url.database}.lock"):
                yield
            return
        try:
            engine = sqlalchemy.create_engine(self._url, poolclass=sqlalchemy.NullPool, **self._engine_options())
        except ImportError:
            raise InputError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None

        def acquire() -> sqlalchemy.Connection:
            connection = engine.connect()
            connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_lock(_LOCK_KEY)))
            return connection

        connection = (_patient(acquire) if patient else acquire)()
        try:
            yield
        finally:
            with suppress(DBAPIError):  # a restart has released the lock already
                connection.invalidate()

    def open(self, retries: bool = True) -> RDBStorage:
        """Call it during a turn: workers that start together would race to create the tables."""
        warnings.filterwarnings("ignore", category=ExperimentalWarning)
        optuna.logging.set_verbosity(optuna.logging.CRITICAL)
        return _PatientStorage(
            self._url.render_as_string(hide_password=False),
            engine_kwargs=self._engine_options(),
            heartbeat_interval=HEARTBEAT_SECONDS,
            grace_period=GRACE_SECONDS,
            heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(max_retry=MOST_RETRIES)
            if retries
            else None,
        )
