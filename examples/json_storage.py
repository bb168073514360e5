"""A whole accounting storage plugin: a folder with a JSON file for each record.

Install it under the entry point group `rota`, and set
`AccountingStorageType=accounting_storage/json`. Every query reads every job, so it suits a short
history.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from rota.api import Accounts, Association, JobRecord, Qos, StepRecord, User, hookimpl

TREE = TypeAdapter(tuple[list[Association], list[Qos], list[User]])


class JsonStore:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def save(self, name, value):
        draft = self.folder / "draft"
        with draft.open("w") as file:
            print(json.dumps(value), file=file, flush=True)
            os.fsync(file)
        draft.replace(self.folder / name)

    def load(self, pattern):
        return [json.loads(path.read_text()) for path in self.folder.glob(pattern)]

    def write(self, jobs, steps=()):
        for job in jobs:
            self.save(f"job-{job.id.encode().hex()}-{job.attempt}", asdict(job))
        for step in steps:
            self.save(f"step-{step.job.encode().hex()}-{step.attempt}-{step.step}", asdict(step))

    def jobs(self, query):
        found = filter(query.matches, (JobRecord(**job) for job in self.load("job-*")))
        return sorted(found, key=lambda job: (job.number, job.attempt))

    def steps(self, jobs):
        return [StepRecord(**step) for step in self.load("step-*") if step["job"] in jobs]

    def last_number(self):
        return max((job["number"] for job in self.load("job-*")), default=0)

    def save_accounts(self, accounts):
        parts = [*accounts.associations], [*accounts.qos.values()], [*accounts.users.values()]
        self.save("accounts", TREE.dump_python(parts, mode="json"))

    def load_accounts(self):
        return next((Accounts(*TREE.validate_python(tree)) for tree in self.load("accounts")), None)

    def save_usage(self, usage):
        self.save("usage", usage)

    def load_usage(self):
        return next(iter(self.load("usage")), None)

    def close(self):
        pass


class JsonStorage:
    def location(self, home):
        return str(home / "records")

    def open(self, location):
        return JsonStore(location)


@hookimpl
def rota_accounting_storage_types():
    return {"accounting_storage/json": lambda site: JsonStorage()}
