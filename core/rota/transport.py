"""Helpers for a dispatcher, which need know neither the agent nor the fields of its messages."""

import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model


def agent_command(home: Path) -> list[str]:
    """What starts the node agent of the host that has this home. See `DispatchType`."""
    return [sys.executable, "-P", "-X", "utf8", "-m", "rota_node", str(home.absolute())]


def order_for(node: str, order: Mapping[str, Any]) -> dict[str, Any]:
    """An order as one of its nodes should get it: without what only the others need."""
    narrow = {**order, "nodes": [node]}
    for key in order.keys() & {"gpus", "shares", "tasks"}:
        if isinstance(by_node := order[key], Mapping):
            narrow[key] = {node: by_node[node]} if node in by_node else {}
    if isinstance(batch := order.get("batch"), Mapping) and batch["node"] != node:
        narrow["batch"] = None
    return narrow


def report_from(node: str, claim: object) -> dict[str, Any]:
    """What a node has sent, as a report on itself alone. Raises ValueError if no agent would."""
    kind = claim.get("kind") if isinstance(claim, dict) else None
    if not isinstance(kind, str) or kind not in _reports():
        raise ValueError(f"no agent sends a report of the kind {kind!a:.50}")
    return {**_reports()[kind].model_validate(claim).model_dump(), "kind": kind, "nodes": [node]}


@cache
def _reports() -> dict[str, type[BaseModel]]:
    """What an agent may claim. Built on first use, since that would slow every start of rota."""

    def model(**fields: Any) -> type[BaseModel]:
        strict = ConfigDict(strict=True, allow_inf_nan=False)
        required: Any = {name: (kind, ...) for name, kind in fields.items()}
        return create_model("report", __config__=strict, **required)

    shown = BeforeValidator(lambda t: "".join(c if c.isprintable() else "?" for c in str(t)[:2000]))
    text: Any = Annotated[str, shown]
    whole: Any = Annotated[int, Field(ge=0, lt=2**62)]
    byte = Annotated[int, Field(ge=0, le=255)]
    amount, age = (Annotated[float, Field(ge=0, le=most)] for most in (1e15, 1e10))
    state: Any = Literal["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"]
    usage = {"user_cpu": amount, "system_cpu": amount, "peak_memory": whole}
    outcome = model(state=state, exit_code=byte, signal=byte, **usage)
    job = {"job": whole, "attempt": whole}
    end = {"state": state | Literal["NODE_FAIL"], "batch": outcome | None, "problem": text}
    boot = Annotated[str, Field(min_length=1, max_length=100)]
    attempts = list[Annotated[list[whole], Field(min_length=2, max_length=2)]]
    return {
        "ended": model(**job, **end, drain=dict[str, text], age=age),
        "step_ended": model(**job, step=whole, outcome=outcome, age=age),
        "stream": model(**job, step=whole, frame=dict[str, Any]),
        "inventory": model(boot=boot, jobs=attempts),
        "bound": model(**job, mask=Annotated[str, Field(pattern="^[0-9a-f]{1,4096}$")]),
        "enforced": model(findings=list[model(what=text, how=text, needs=text)]),  # type: ignore[misc]
        "sampled": model(sample=list[Any]),  # the controller checks it
        "health": model(cpus=whole, memory=whole, gpus=whole, load=amount),
    }
