"""What a policy may choose beside the option."""

import math
from dataclasses import dataclass, fields
from typing import Any


@dataclass(slots=True)
class Action:
    """An option's index, with any of the quantities that the scenario's [actions] offers.

    One that is left out is nominal. From `choose_many`, each field is an array or one number.
    """

    option: Any
    power_w: Any = None  # at which the task is uploaded
    cpu_gips: Any = None  # at which the vehicle computes it
    server_share: Any = None  # of one core
    band_share: Any = None  # of the uplink's airtime
    backlog_share: Any = None  # of the task; the rest joins the vehicle's next one
    fraction: Any = None  # of the task, that goes by the option; the vehicle computes the rest

    @property
    def quantities(self) -> list[Any]:
        return [getattr(self, name) for name in QUANTITIES]


QUANTITIES = tuple(field.name for field in fields(Action))[1:]
POWER_W, CPU_GIPS, SERVER_SHARE, BAND_SHARE, BACKLOG_SHARE, FRACTION = range(len(QUANTITIES))
#: In arrays, a quantity that is left out. NaN would let a diverged network pass for a choice.
UNSET = -math.inf
