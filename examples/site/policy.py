"""Classes do not wait behind research, and nobody takes all of the GPUs."""

from rota.api import Wait, hookimpl

GPUS_EACH = 4


@hookimpl
def rota_priority_factor(jobs):
    """Jobs of the teaching account that ask for at most an hour go first."""
    return 20_000 * (jobs.in_account("teaching") & (jobs.time_limit <= 3600))


@hookimpl
def rota_job_gate(job, usage):
    """A job waits while it would take its user past the cap."""
    if job.gpus and usage.of_user(job.user).gpus + job.gpus > GPUS_EACH:
        return Wait("GpuCap", f"{job.user} may hold {GPUS_EACH} GPUs at once")
    return None
