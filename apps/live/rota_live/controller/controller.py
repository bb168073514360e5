"""The live scheduler. Slurm's commands see it through `rota_live.view`.

A change takes effect in the engine at once. The next turn of the event loop commits all changes
together (see `stored.committer`), and only then does anything leave the controller: an answer, a
launch or a record.

Reconfiguring and sacctmgr replace `site`, `engine` and every unfinished `Job`, and a submission
may replace `site`. Across an `await`, hold on to ids and not to these.
"""

import asyncio
import dataclasses
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from math import inf
from typing import Any

from rota.api import Accounts, DispatchType, Job, JobRecord, Site, StepRecord
from rota.errors import InputError, Refused, RotaError, blame
from rota.notation import compress_hostlist
from rota.runtime import Assembly, Choices, Engine, Event, Role, assemble, events
from rota_live.controller import admission, in_doubt, repeats
from rota_live.controller.audit_log import AuditLog
from rota_live.controller.clock import ControllerClock
from rota_live.controller.garbage import collect_soon, collector_paused
from rota_live.controller.job_ids import parse_id
from rota_live.controller.recovery import Recovered
from rota_live.controller.sources import Sources, accounts_to_json
from rota_live.controller.state_writer import StateWriter
from rota_live.controller.statistics import Statistics
from rota_live.home import Home, release
from rota_live.running.file_patterns import output_paths
from rota_live.running.reports import Reports
from rota_live.running.runner import Runner
from rota_live.settings import ControllerSettings, MetricsSettings, PrivacySettings
from rota_live.stored.accounting import AccountingWriter
from rota_live.stored.capacity import Capacity
from rota_live.stored.committer import Committer
from rota_live.stored.history import History
from rota_live.stored.job_index import JobIndex
from rota_live.stored.journal import Journal
from rota_live.stored.other_clusters import OtherClusters
from rota_slurm.audit import site_notices
from rota_slurm.conf import config_of
from rota_slurm.records import exclusive_of, job_record

log = logging.getLogger(__name__)


class Controller:
    site: Site
    sources: Sources
    choices: Choices
    engine: Engine
    settings: ControllerSettings
    private_data: frozenset[str]

    def __init__(self, home: Home, journal: Journal, recovered: Recovered) -> None:
        self.home, self.journal = home, journal
        self.accounting: AccountingWriter = recovered.accounting
        self.watchdog = recovered.watchdog
        self.watchdog.retry = self._ask_plugins_again
        self._clock = ControllerClock(recovered.engine.now)
        self.started_at = self._clipping_due = self.now
        self.stopping: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        """Done once it is to stop. The result says whether running jobs end too."""
        self.statistics = Statistics(self.now, recovered.timings)
        self.audit_log = AuditLog()
        self.capacity = Capacity(journal)
        self.history, self.other_clusters = History(journal), OtherClusters(journal)
        self.job_index = JobIndex(journal, recovered.engine.jobs.values(), recovered.finished)
        self.details, self.payload = self.job_index.details, self.job_index.payload
        self.committer = Committer(journal, self._decide, self._release)
        self.wake, self.committed = self.committer.wake, self.committer.committed
        self.runner = Runner(self, recovered.choices.site, (run for _, run in journal.rows("runs")))
        self.reports = Reports(self, self.runner)
        self._state_writer = StateWriter(self, self.job_index, self.runner)
        self.dispatch_problem = ""
        """Why the nodes have been out of reach since the last reconfigure, if they have."""
        self._reconnecting: asyncio.Task[None] | None = None
        self._adopt(recovered.choices, recovered.engine)
        self._use(recovered.sources)
        self._storage = self.storage_of(recovered.choices)

    async def start(self) -> list[str]:
        """Connect to the nodes, and return notices."""
        notices = self.reports.lose_unconfigured()
        notices += in_doubt.review(self.home, self.journal, self.engine)
        dispatcher = self.choices.build("dispatch")
        await self.runner.link.connect(dispatcher, self.home.path, self.reports.receive)
        self.runner.clients.expect()
        self.reports.silence.resume()
        return notices

    async def stop(self, *, kill_jobs: bool) -> None:
        for job in list(self.engine.jobs.values()) if kill_jobs else ():
            with suppress(Refused):
                self.handle(events.Cancel(job.id, by=str(os.geteuid())))
        self._state_writer.want_state()
        self.reports.silence.close()
        self.committer.stop()
        await self.runner.stop(kill_jobs)

    @property
    def now(self) -> int:
        return int(self._clock.now())

    def job(self, number: int) -> Job | None:
        """An unfinished job, or one that ended within MinJobAge."""
        return self.engine.jobs.get(number) or self.job_index.finished.get(number)

    def find(self, text: str) -> list[Job]:
        """The jobs meant by `7` (all of an array), `7_2` or `7_[1-3]`. Raises ValueError."""
        number, tasks = parse_id(text)
        ids = self.job_index.members(number)
        if tasks is not None:
            members = self.job_index.tasks(number)
            ids = [members[task] for task in tasks.among(members)]
        return list(filter(None, map(self.job, ids)))

    def records(self, job: Job, **fields: Any) -> tuple[JobRecord, list[StepRecord]]:
        """A job and its steps, as accounting has them."""
        details = self.details(job)
        batch = job.spec.type == "batch"
        stdin, stdout, stderr = output_paths(job, details) if batch else ("",) * 3
        record = job_record(
            job,
            self.site.cluster,
            uid=details.uid,
            gid=details.gid,
            work_dir=details.work_dir,
            submit_line=details.submit_line,
            exclusive=exclusive_of(job, self.site.config),
            std_in=stdin,
            std_out=stdout,
            std_err=stderr,
            message=self.runner.problem(job),
            **fields,
        )
        if billing := int(self.engine.requested_billing(job)):
            record.req_tres = {**record.req_tres, "billing": billing}
        return record, self.runner.steps(job)

    async def until(self, number: int, test: Callable[[Job], bool]) -> Job:
        """Wait for a job to pass a test, or to finish."""
        job, changed, watchers = self.job(number), asyncio.Event(), self._state_writer.watchers
        if job is None:
            raise Refused("Invalid job id specified")
        watchers[number].add(changed)
        try:
            while not job.finished and not test(job):
                await changed.wait()
                changed.clear()
                job = self.job(number) or job
            return job
        finally:
            watchers[number].discard(changed)
            if not watchers[number]:
                del watchers[number]

    def require_writable(self) -> None:
        if self.committer.stalled:
            raise Refused("The controller cannot save its state", self.committer.stalled)

    def handle(self, event: Event) -> list[Job]:
        """Tell the engine. It checks no rights. Raises Refused."""
        if self.committer.in_command:
            self.require_writable()
        if isinstance(event, events.Submit | events.Modify):
            jobs = self._handle_request(event)
        else:
            jobs = list(self.engine.handle(event, self.now))
        for job in jobs:
            if job.finished:
                self.job_index.finished[job.id] = job
            else:
                self.job_index.finished.pop(job.id, None)
        if isinstance(event, events.SetNodes | events.Reserve | events.Unreserve | events.Revive):
            self._state_writer.want_state()
        self.wake()
        return jobs

    def set_accounts(self, accounts: Accounts, resets: Iterable[int | str] = ()) -> None:
        """Replace the account tree, and reset the usage of some of its rows and QOS."""
        with self.choices_for(accounts=accounts) as choices:
            self._replace(choices, resets)

    def update_partition(self, name: str, pairs: Mapping[str, str] | None) -> None:
        """Change or create a partition, by slurm.conf's keys; None deletes it."""
        config = self.site.config.with_partition(name, pairs)
        with self.choices_for(config=config) as choices:
            self._replace(choices)
        edits = [*self.sources.partitions, (name, pairs)]
        self._use(dataclasses.replace(self.sources, partitions=edits))

    def update_features(self, features: Mapping[str, Sequence[str]]) -> None:
        """Give nodes other features, by name."""
        config = config_of(self.site)
        with self.choices_for(config=config.with_features(features)) as choices:
            self._replace(choices)
        edits = self.sources.features | {name: list(each) for name, each in features.items()}
        self._use(dataclasses.replace(self.sources, features=edits))

    def reconfigure(self) -> list[str]:
        """Read the configuration and the policies again, and return notices about them.

        If that raises, nothing has changed.
        """
        if restart := release.restart_notice(self.home):  # it would load that release's plugins
            raise RotaError(restart)
        sources = dataclasses.replace(self.sources, partitions=[], features={})
        site = dataclasses.replace(self.site, config=sources.load(self.home), usage={})
        choices = Choices(site, self.watchdog.plugins(site, enable_all=True))
        with self._trying(choices):
            notices = site_notices(choices.site, choices)
            dispatcher = choices.build("dispatch")
            if self.storage_of(choices) != self._storage:
                notices.append("the change of accounting storage applies when rota is next started")
            old, new = (each.settings(MetricsSettings) for each in (self.site, choices.site))
            if old.metrics_listen != new.metrics_listen:
                notices.append("the change of MetricsListen applies when rota is next started")
            self._replace(choices)
        self._use(sources)
        self.watchdog.disabled.clear()
        self._reconnecting = asyncio.create_task(self._reconnect(dispatcher))
        log.info("reconfigured from %s", sources.conf)
        return notices

    def shut_down(self, *, kill_jobs: bool = False) -> None:
        if not self.stopping.done():
            self.stopping.set_result(kill_jobs)

    def _decide(self) -> None:
        """Step the engine, and put what it did into the journal's batch."""
        now, started = self.now, time.perf_counter()
        for renewal in repeats.renewals(self.engine, now, self.site.timezone):
            self.engine.handle(renewal, now)
            self._state_writer.want_state()
        step = self.engine.step(now)
        self.statistics.add_pass(time.perf_counter() - started)
        for failure in step.failures:
            log.error("%s", failure)
        if now >= self._clipping_due and (clipping := self.engine.take_clipping_notice()):
            log.warning("%s", clipping)
            self._clipping_due = now + 3600
        for event in step.events:
            self.statistics.job_events[event.kind] += 1
            if event.kind == "ended":
                self.statistics.job_events[event.job.state] += 1
        self.runner.carry_out(step.commands)
        self.capacity.note(self.site.cluster, self.engine, now)
        self.history.note(self.site.cluster, self.engine, now)
        self._state_writer.enter(self.engine, step.events, now, self.settings.min_job_age)

    def _release(self) -> float:
        self._state_writer.release()
        if self.engine.committed():
            self.wake()
        wake = self.engine.next_wake
        tidying = self._state_writer.plan_tidying(self.settings.min_job_age)
        return min(tidying, inf if wake is None else self._clock.seconds_until(wake))

    async def _reconnect(self, dispatcher: Role[DispatchType]) -> None:
        try:
            await self.runner.link.connect(dispatcher, self.home.path, self.reports.receive)
            self.dispatch_problem = ""
        except Exception as error:
            self.dispatch_problem = f"no node can be reached until the next reconfigure: {error}"
            log.error("%s", self.dispatch_problem, exc_info=not isinstance(error, RotaError))

    def storage_of(self, choices: Choices) -> tuple[str, str]:
        storage = choices.build("storage")
        return storage.name, storage.implementation.location(self.home.path)

    def _ask_plugins_again(self) -> None:
        self.engine.reconsider()
        self.wake()

    def _handle_request(self, event: events.Submit | events.Modify) -> list[Job]:
        """The user joins the account that the request names once policies have changed it."""
        engine, before = self.engine, self.site.accounts
        if not event.amended:
            engine.amend(event, self.now)
        if accounts := admission.accounts_with(self.site, event.spec, event.caller):
            self._add_associations(accounts)
        try:
            return list(engine.handle(event, self.now))
        except Refused:
            if accounts:
                self._add_associations(before)
            raise

    def _add_associations(self, accounts: Accounts) -> None:
        with self.choices_for(accounts=accounts) as choices:
            assembly = assemble(choices.site, choices, self.statistics.timings.timed)
            self.engine.update_associations(assembly, self.now)
            self._adopt(choices, self.engine)

    def copy_of_engine(self, assembly: Assembly) -> Engine:
        """The present state under another assembly."""
        old, new, now = self.engine, Engine(assembly, journalled=True), self.now
        with collector_paused():
            new.restore(old.save(now), old.save_jobs(old.jobs.values(), as_json=False), now)
            collect_soon(len(old.jobs))
        return new

    async def settled(self) -> None:
        """Wait until new plugins have met the whole queue."""
        while self.engine.settling and not self.committer.stalled:
            await asyncio.sleep(0.05)

    def choices_for(self, **changes: Any) -> AbstractContextManager[Choices]:
        """The same plugins for a changed site. They are closed afterwards, unless adopted."""
        site = dataclasses.replace(self.site, usage={}, **changes)
        return self._trying(self.choices.for_site(site))

    @contextmanager
    def _trying(self, choices: Choices) -> Iterator[Choices]:
        """Afterwards, close these plugins or, if they have been adopted, those from before."""
        before = self.choices
        try:
            yield choices
        finally:
            (before if self.choices is choices else choices).close()

    def _replace(self, choices: Choices, resets: Iterable[int | str] = ()) -> None:
        self.require_writable()
        assembly = assemble(choices.site, choices, self.statistics.timings.timed)
        # The old engine hands over what it has decided, which is committed with the change.
        self.committer.decide_now()
        self._require_busy_nodes(choices.site)  # only now, since that may have started jobs
        engine, finished = self.copy_of_engine(assembly), self.job_index.finished
        try:
            for owner in resets:
                assembly.usage.implementation.reset(owner, engine.now)
        except Exception as error:
            raise blame(assembly.usage.name, "reset", error) from error
        moved = {}
        if choices.site.cluster.nodes.names != self.site.cluster.nodes.names:
            moved = {n: engine.load_job(self.engine.save_job(job)) for n, job in finished.items()}
        self._adopt(choices, engine)
        finished.update(moved)

    def _require_busy_nodes(self, site: Site) -> None:
        kept, on_node = site.cluster.nodes.index_of, self.runner.runs.on_node
        if busy := [node for node, jobs in on_node.items() if jobs and node not in kept]:
            cause = f"it leaves out {compress_hostlist(sorted(busy))}, where jobs are running"
            fix = "Drain a node, or set it DOWN, before removing it"
            raise InputError(self.sources.conf, cause, fix)

    def _adopt(self, choices: Choices, engine: Engine) -> None:
        site = choices.site
        self.settings = site.settings(ControllerSettings)
        self.private_data = site.settings(PrivacySettings).private_data
        self.site, self.choices, self.engine = site, choices, engine
        self.runner.set_site(site)
        self.journal.batch.facts["accounts"] = accounts_to_json(site.accounts)
        self.accounting.set_accounts(site.accounts)
        self._state_writer.want_state()
        self.wake()

    def _use(self, sources: Sources) -> None:
        self.sources = sources
        self.journal.batch.facts["sources"] = sources.saved(self.home)
