"""How many jobs to lease at once."""

TARGET_SECONDS = 0.01
MOST = 256
MOST_PLAIN = 512
"""A plain job costs Redis a fraction of what any other does."""
_MEMORY = 0.75
_GROWTH = 4


class BatchSize:
    """About 10 ms of work, going by recent batches. Starts at one, and stays there for all but very short jobs."""

    def __init__(self) -> None:
        self.next = 1
        self._jobs = self._seconds = 0.0

    def observe(self, jobs: int, seconds: float, plain: bool) -> None:
        self._jobs = self._jobs * _MEMORY + jobs
        self._seconds = self._seconds * _MEMORY + seconds
        fitting = TARGET_SECONDS * self._jobs / max(self._seconds, 1e-9)
        self.next = max(1, int(min(MOST_PLAIN if plain else MOST, fitting, _GROWTH * self._jobs)))
