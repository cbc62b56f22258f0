"""TensorBoard's event files. They are written with no thread, so that a full disk is an ordinary error."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


def log_name() -> str:
    """TensorBoard reads a folder's logs in the order of their names."""
    return "events.out.tfevents.{}.~{:09}".format(*divmod(time.time_ns(), 10**9))


class EventLog:
    def __init__(self, path: Path, first_step: int = 0) -> None:
        """Events from `first_step` on in the folder's earlier logs, which a killed run wrote, are purged."""
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        # TensorBoard purges at each start but the first that it meets, and an earlier log may have none.
        start = {"step": first_step, "session_log": SessionLog(status=SessionLog.START)}
        self._append({"file_version": "brain.Event:2"}, start, start)

    def add_scalars(self, step: int, values: Mapping[str, float]) -> None:
        self.add(Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]), step)

    def add(self, summary: Summary, step: int = 0) -> None:
        self._append({"step": step, "summary": summary})

    def _append(self, *events: dict[str, Any]) -> None:
        try:
            with self._path.open("ab") as file:
                for fields in events:
                    RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None
