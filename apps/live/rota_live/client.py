"""Submit, query, wait for and cancel jobs from Python."""

import dataclasses
import json
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rota.errors import Refused, RotaError
from rota_live import thin
from rota_live.home import Home

if TYPE_CHECKING:
    from rota.model.records import JobRecord
    from rota.model.request import JobSpec

__all__ = ["Client", "Refused", "Unreachable"]

ANSWER_SECONDS = 120

JobId = int | str
"""`7`, which for an array is all of its tasks, or `"7_2"`."""


class Unreachable(RotaError):
    """No controller answered."""


class Client:
    """A cluster on this host. What its controller turns down raises `Refused`."""

    def __init__(
        self, home: str | Path | None = None, *, patience: float = thin.CONNECT_SECONDS
    ) -> None:
        """`patience` is how many seconds to wait for a controller that is restarting."""
        self.home, self._patience = Home.at(home), patience

    def submit(
        self,
        script: str,
        spec: "JobSpec | None" = None,
        *,
        directory: str | Path | None = None,
        stdout: str | Path | None = None,
        stderr: str | Path | None = None,
        environment: Mapping[str, str] | None = None,
        **fields: Any,
    ) -> int:
        """Submit a batch job, and return its id once it is on disk.

        `script` without a `#!` line is run by /bin/sh; `#SBATCH` lines are not read. The request
        is `spec`, or JobSpec's `fields`, or the one changed by the other. The job gets this
        process's directory and environment unless others are given.
        """
        request = (dataclasses.asdict(spec) if spec else {}) | fields
        return int(
            self.request(
                "submit",
                spec=request,
                script=script if script.startswith("#!") else f"#!/bin/sh\n{script}\n",
                directory=os.path.abspath(directory or "."),
                stdout=stdout and str(stdout),
                stderr=stderr and str(stderr),
                environment=dict(os.environ if environment is None else environment),
            )
        )

    def jobs(self, job: JobId | None = None) -> list["JobRecord"]:
        """The queue's unfinished jobs, or those that an id means, however long ago they ended."""
        return _records(self.request("jobs", job=job and str(job)))

    def job(self, job: JobId) -> "JobRecord":
        return _only(job, self.jobs(job))

    def wait(self, job: JobId, timeout: float | None = None) -> "JobRecord":
        """Wait for a job to finish. Raises TimeoutError."""
        return _only(job, self.wait_all(job, timeout))

    def wait_all(self, job: JobId, timeout: float | None = None) -> list["JobRecord"]:
        """The same, for all the tasks of an array."""
        return _records(self.request("wait", job=str(job), timeout=timeout))

    def wait_for_start(self, job: JobId, timeout: float | None = None) -> "JobRecord":
        """Wait until a job is no longer pending."""
        return _only(job, _records(self.request("wait_for_start", job=str(job), timeout=timeout)))

    def cancel(self, job: JobId) -> None:
        self.request("cancel", job=str(job))

    def status(self) -> dict[str, Any]:
        return dict(self.request("status"))

    def request(self, operation: str, **arguments: Any) -> Any:
        text = json.dumps(arguments, default=_plain)
        patience = self._patience
        while True:
            try:
                limit = None if operation.startswith("wait") else ANSWER_SECONDS
                answer = self._exchange([operation.encode(), text.encode()], patience, limit)
                break
            except OSError as error:
                # Waiting changes nothing, so it can go on with the next controller.
                if not (operation.startswith("wait") and isinstance(error, ConnectionResetError)):
                    cause = error.strerror or str(error) or "it went away"
                    raise Unreachable(
                        f"no controller answers in {self.home.path}: {cause}"
                    ) from error
                patience = arguments["timeout"] or thin.RESUME_SECONDS
        if "refused" in answer:
            raise Refused(*answer["refused"])
        if "timeout" in answer:
            raise TimeoutError(answer["timeout"])
        return answer["result"]

    def _exchange(self, args: list[bytes], patience: float, limit: float | None) -> Any:
        connection = thin.Connection(str(self.home.socket), patience)
        with closing(connection.socket):
            connection.socket.settimeout(limit)
            connection.call("api", args)
            said = {thin.OUT: b"", thin.ERR: b""}
            while (frame := connection.receive())[0] != thin.EXIT:
                said[frame[0]] += frame[1]
        if not said[thin.OUT]:
            raise RotaError(said[thin.ERR].decode(errors="replace").strip())
        return json.loads(said[thin.OUT])


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a job cannot be described with a {type(value).__name__}")


def _records(rows: list[dict[str, Any]]) -> list["JobRecord"]:
    from rota.model.records import JobRecord

    return [JobRecord(**row) for row in rows]


def _only(job: JobId, records: list["JobRecord"]) -> "JobRecord":
    if len(records) > 1:
        raise ValueError(f"{job} is an array: name one task, or use `jobs` and `wait_all`")
    return records[0]
