"""For an application's own tests: jobs run inline with no Redis, or by a real pool on a private one."""

from rerail.testing.inline import EnqueuedJob, Testing
from rerail.testing.pool import Pool

__all__ = ["EnqueuedJob", "Pool", "Testing"]
