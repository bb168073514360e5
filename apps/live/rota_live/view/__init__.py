"""All that a Slurm-style command sees of the live cluster. docs/writing-a-command.md is the guide.

A plugin offers commands through `rota_slurm_commands`. Each runs inside the controller:

    async def run(call: Call, controller: ControllerView) -> int | None
"""

from rota_live.calls.call import Call, Caller, Failure, FileProblem, FileTooLarge, decode, encode
from rota_live.calls.identity import group_name, limits_of, user_name
from rota_live.calls.rights import Denied
from rota_live.controller.admission import require_small_copies
from rota_live.controller.dialogue import Dialogue
from rota_live.controller.job_ids import parse_id
from rota_live.controller.repeats import PERIODS, ever_meet
from rota_live.interactive.session import InteractiveSession
from rota_live.running.reasons import Reason
from rota_live.running.step_records import derived_exit
from rota_live.running.usage import (
    GpuLoad,
    GpuUsage,
    JobUsage,
    NodeUsage,
    OutsideProcess,
    TaskUsage,
)
from rota_live.stored.accounting import PAGE, JobWithSteps
from rota_live.stored.history import Booking
from rota_live.stored.submission import Details, Payload, TimeSignal
from rota_live.view.controller import Command, ControllerView
from rota_live.view.nodes import HeldGpus
from rota_live.view.search import WaitingTasks
