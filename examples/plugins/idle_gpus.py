"""Warn a job whose GPUs stay idle, and end it if they go on so."""

from rota.api import Duration, Job, Reject, Settings, Site, format_time, hookimpl

IDLE_PERCENT = 1
"""Of one GPU, for all of a job's together."""
LONGEST_GAP = 600
"""After so long without a figure, nothing is known of what the job did meanwhile."""


class IdleSettings(Settings):
    idle_gpu_warn: Duration = 1800
    """How long a job's GPUs may be idle before it is warned."""
    idle_gpu_grace: Duration = 1800
    """How long it then has."""


class IdleGpus:
    def __init__(self, site: Site):
        self.settings = site.settings(IdleSettings)
        self.idle = {}

    @hookimpl
    def rota_job_usage(self, job: Job, used, now: int, tell):
        if "gres/gpuutil" not in used:  # it has no GPU, or the figure is not known
            return None
        if used["gres/gpuutil"] > IDLE_PERCENT:
            self.idle.pop(str(job.id), None)
            return None
        # By the job's own clock, which stands still while it is suspended.
        ran, spell = job.elapsed(now), self.idle.get(str(job.id))
        if not spell or ran - spell["seen"] > LONGEST_GAP:
            spell = self.idle[str(job.id)] = {"since": ran, "warned": None}
        spell["seen"], grace = ran, self.settings.idle_gpu_grace
        idle_for = format_time(ran - spell["since"])
        if spell["warned"] is None:
            if ran - spell["since"] >= self.settings.idle_gpu_warn:
                spell["warned"] = ran
                left = format_time(grace)
                tell(f"this job's GPUs have been idle for {idle_for}. It will be ended in {left}")
        elif ran - spell["warned"] >= grace:
            return Reject(f"its GPUs were idle for {idle_for}")
        return None

    @hookimpl
    def rota_on_events(self, events):
        for event in events:
            if event.kind in ("ended", "requeued"):
                self.idle.pop(str(event.job.id), None)

    @hookimpl
    def rota_save_state(self):
        return self.idle

    @hookimpl
    def rota_restore_state(self, state):
        self.idle = {job: dict(spell) for job, spell in (state or {}).items()}


@hookimpl
def rota_policy(site: Site):
    return IdleGpus(site)


@hookimpl
def rota_config_models():
    return [IdleSettings]
