"""A road that a crowd crosses, and tasks that grow with the pedestrians nearby."""

from typing import Annotated, Literal

from pydantic import Field

from offramp.scenario.section import Count, PositiveMetres, Seconds, Section


class CrossingRoad(Section):
    """A two-way ring road along y = 0, with a pedestrian crossing at half its length."""

    kind: Literal["crossing"]
    length_m: Annotated[float, Field(ge=100, le=1e6)] = 500.0
    """Once round the ring."""
    lanes_each_way: Annotated[int, Field(ge=1, le=8)] = 2
    """Lanes are 3.5 m wide. Those below y = 0 run towards +x."""
    crossing_width_m: Annotated[float, Field(ge=2, le=30)] = 6.0
    """Measured along the road."""
    vehicle_speed_mps: Annotated[float, Field(ge=2, le=40)] = 13.9
    """The mean of the speeds that drivers would keep on an empty road."""
    pedestrians: Annotated[int, Field(ge=0, le=1000)] = 45
    """The crowd, which crosses once, towards +y."""
    walking_speed_mps: Annotated[float, Field(ge=0.3, le=3)] = 1.34
    """The mean of the speeds that pedestrians would keep alone."""
    crowd_start_s: Seconds = 0.0
    """When the crowd appears, 4 m from the kerb."""

    @property
    def kerb_m(self) -> float:
        """The road lies between y = −kerb_m and y = kerb_m."""
        return 3.5 * self.lanes_each_way


class CrowdTasks(Section):
    """Every vehicle sends tasks each cycle: more and larger ones among pedestrians."""

    kind: Literal["crowd"]
    cycle_s: Annotated[float, Field(ge=1e-3, le=1e4)] = 0.025
    """The time from one batch of tasks to the next."""
    sensing_range_m: PositiveMetres = 60.0
    """Pedestrians this near a vehicle count."""
    roadside_m: PositiveMetres | None = None
    """If given, pedestrians count only while they are this near y = 0."""
    full_crowd: Count = 30
    """Tasks grow in step with the pedestrians counted, up to this many."""
    extra_tasks: Annotated[float, Field(ge=0, le=100)] = 3.0
    """A vehicle sends one task a cycle, and this many more in a full crowd."""
    extra_size_pct: Annotated[float, Field(ge=0, le=10_000)] = 100.0
    """How much larger than the application's upload a task is in a full crowd."""
    modelled_link_mbps: Annotated[float, Field(ge=1e-3, le=1e8)] = 100.0
    """The rate at which the modelled delay takes a unit's radio to work off its queue."""
    arrival_range_m: PositiveMetres = 150.0
    """A unit's arrival rate, which the networks see, counts the tasks this near it."""
