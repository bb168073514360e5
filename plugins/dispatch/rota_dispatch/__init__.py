"""Ways to reach the nodes that run jobs."""

from collections.abc import Mapping
from typing import Any

NodeOrder = Mapping[str, Any]
NodeReport = Mapping[str, Any]
