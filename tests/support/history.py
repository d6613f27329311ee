"""What a job's attempts came to."""


def outcomes(job):
    return [attempt.outcome for attempt in job.info().attempts]
