"""Whether an update is faster with threads just now. Beside another busy process it is many times slower."""

_WINDOW_SECONDS = 0.025
_WINDOWS_BETWEEN_TRIES = 32


class ThreadTuner:
    """Goes the way that was faster when last timed, and now and then tries the other."""

    def __init__(self) -> None:
        self.threaded = True
        self._latest = [0.0, 0.0]  # the seconds of an update, alone and threaded
        self._seconds, self._updates, self._windows = 0.0, 0, 0

    def record(self, seconds: float) -> None:
        self._seconds += seconds
        self._updates += 1
        if self._seconds >= _WINDOW_SECONDS:
            self._latest[self.threaded] = self._seconds / self._updates
            self._seconds, self._updates, self._windows = 0.0, 0, self._windows + 1
            alone, threaded = self._latest
            self.threaded = (threaded < alone) != (self._windows % _WINDOWS_BETWEEN_TRIES == 0)
