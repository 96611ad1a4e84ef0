"""What a policy is shown of a task graph: one subtask that is ready, or all that a plan needs."""

import math
from typing import NamedTuple

from offramp.arrays import Floats, Ints, Record, Records, Signed
from offramp.arrays.kernels import inline
from offramp.engine.extensions import extension
from offramp.engine.graphs import (
    copy_at,
    describe_flight,
    edge_kb,
    has_graph,
    is_asking,
    is_carried,
    uses_unit,
)
from offramp.engine.loads import Load, add_up, as_shown_s, link_load, node_of, processor_load
from offramp.engine.state import Delivery, Placing, World
from offramp.engine.telemetry import Telemetry
from offramp.mobility.coverage import nearest_unit, reach_m
from offramp.mobility.motion import locate
from offramp.models.observation import NO_UNIT, Route
from offramp.models.topology import NONE, Amount, Select
from offramp.radio.draws import mixed, uniform

#: A subtask whose task is late already is shown this much time.
LEAST_LEFT_S = 1e-6


class Planning(NamedTuple):
    """One task's graph, and the network as its vehicle knows it. A plan fills `placement`."""

    placement: Ints  # an option for each subtask, which is `home` at first
    home: int  # the option local
    subtasks: Records  # with `pinned`, and their edges out from `first_out` up to `end_out`
    edges: Records  # with `source` and `target`
    size_kb: Floats  # of each edge
    compute_s: Floats  # (subtasks, options), without waiting
    resources: Records  # as `loads.Load`
    processors: Ints  # each option's resource, or NONE if it cannot compute
    hops: Ints  # (options, options, hops): the links from one to another, and then NONE


@extension(lambda world, row: world.arrivals[row], of="graphs")
def next_arrival(world: World, row: int) -> Record:
    """Where the vehicle of `next_request` is."""
    if not is_asking(world):
        return world.arrivals[row]
    job = world.jobs[world.clock[0].asking]
    arrival = world.graphs.flights[job.flight].arrival
    place = locate(world.motion, job.outcome.vehicle, world.clock[0].now_s)
    arrival.x_m, arrival.y_m, arrival.vx_mps, arrival.vy_mps, _ = place
    arrival.unit = nearest_unit(world.coverage, place.x_m, place.y_m, NO_UNIT)
    arrival.distance_m = reach_m(world.coverage, arrival.unit, place.x_m, place.y_m)
    return arrival


@extension(lambda world, row: world.requests[row], of="graphs")
def next_request(world: World, row: int) -> Record:
    """The one to decide on: a subtask's if one is waiting, or else a row's."""
    if not is_asking(world):
        return world.requests[row]
    graphs, now_s = world.graphs, world.clock[0].now_s
    job = world.jobs[world.clock[0].asking]
    flight, request, task = graphs.flights[job.flight], graphs.request[0], job.outcome
    subtask = graphs.subtasks[flight.first_subtask + job.subtask]
    request.time_s, request.vehicle, request.application = now_s, task.vehicle, task.application
    request.deadline_s = max(task.time_s + task.deadline_s - now_s, LEAST_LEFT_S)
    request.work_gi = subtask.path_gi * flight.work_scale
    request.download_kb = subtask.path_result_kb * flight.download_scale
    request.upload_kb = subtask.path_input_kb * flight.upload_scale
    for nth in range(subtask.first_in, subtask.end_in):
        number = graphs.edges[flight.first_edge + nth].nth_in
        if not graphs.edges[flight.first_edge + number].only_to_vehicle:
            request.upload_kb += edge_kb(world, flight, number)
    return request


@extension(of="graphs")
def show_graph(world: World, telemetry: Telemetry, task: Record, options: Records) -> None:
    """Add to an observation what is special to a subtask, or to a graph that is to be planned."""
    rules, graphs = world.rules[0], world.graphs
    task.subtask, task.subtask_gi = 0, 0.0
    if is_asking(world):
        job = world.jobs[world.clock[0].asking]
        flight = graphs.flights[job.flight]
        task.subtask = job.subtask
        task.subtask_gi = graphs.subtasks[flight.first_subtask + job.subtask].work_gi
        task.subtask_gi *= flight.work_scale
        task.draw = uniform(mixed(int(task.draw * 2**32), job.subtask))
        for index in range(len(options) if rules.estimates else 0):
            if options[index].available and options[index].route != Route.DECLINE:
                _show_gathering(world, telemetry, task, options, index, job)
    elif is_planning(world, task):
        _lay_out(world, telemetry, task, options)


@extension(False, of="graphs")
def is_planning(world: World, task: Record) -> bool:
    return world.rules[0].placing == Placing.PLANNED and has_graph(world, task)


@inline
def planning_for(world: World, task: Record) -> Planning:
    """Views of the arrays that the last observation filled."""
    graphs, kind = world.graphs, world.graphs.kinds[task.application]
    return Planning(
        graphs.placement[: kind.subtasks],
        Signed(world.rules[0].home),
        graphs.subtasks[kind.first_subtask : kind.first_subtask + kind.subtasks],
        graphs.edges[kind.first_edge : kind.first_edge + kind.edges],
        graphs.size_kb[: kind.edges],
        graphs.compute_s[: kind.subtasks],
        graphs.loads[: world.clock[0].loads],
        graphs.processors,
        graphs.hops,
    )


@extension(True, of="graphs")
def is_sound(world: World, request: Record) -> bool:
    """False if a plan gives a subtask an option that is not available. The task then names it."""
    graphs, kind = world.graphs, world.graphs.kinds[request.application]
    for nth in range(kind.subtasks if is_planning(world, request) else 0):
        choice, pinned = graphs.placement[nth], graphs.subtasks[kind.first_subtask + nth].pinned
        if not (pinned or (0 <= choice < len(world.options) and world.options[choice].available)):
            world.task[0].subtask, world.clock[0].refused = nth, choice
            return False
    return True


@inline
def _hop(
    world: World, telemetry: Telemetry, task: Record, options: Records, step: Record, a: int, b: int
) -> Load:
    """A link on the way from option `a` to option `b`."""
    if step.select == Select.ZONE:
        option = options[b if step.amount == Amount.INPUT else a]
    else:
        option = options[b if uses_unit(world, b) or not uses_unit(world, a) else a]
    if option.available or not (step.stride or step.select == Select.ZONE):
        return link_load(world, telemetry, task, option, step)
    return Load(
        Signed(step.row), world.network.constants[0].delay_cap_s, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0
    )


@inline
def _show_gathering(
    world: World, telemetry: Telemetry, task: Record, options: Records, index: int, job: Record
) -> None:
    """Correct an option's upload, since the inputs lie where the subtask's parents ran."""
    graphs, option, home = world.graphs, options[index], Signed(world.rules[0].home)
    flight, steps = graphs.flights[job.flight], world.network.steps
    subtask = graphs.subtasks[flight.first_subtask + job.subtask]
    node = node_of(world, steps[graphs.works[index]], option.unit, option.helper)
    wait_s = sending_s = idle_s = energy_j = 0.0
    # The estimate had everything come from the vehicle. The last turn takes that back.
    for nth in range(subtask.first_in, subtask.end_in + 2):
        origin, size_kb, sign = home, subtask.path_input_kb * flight.upload_scale, 1.0
        if nth < subtask.end_in:
            number = graphs.edges[flight.first_edge + nth].nth_in
            edge = graphs.edges[flight.first_edge + number]
            source = graphs.parts[job.flight, edge.source]
            moves = is_carried(world, edge, source, node)
            if not moves or copy_at(world, Signed(job.flight), edge, node) == Delivery.ARRIVED:
                continue
            origin, size_kb = Signed(source.option), edge_kb(world, flight, number)
        elif nth > subtask.end_in:
            size_kb, sign = task.upload_kb, -1.0
        elif not size_kb:
            continue
        way, latency_s = graphs.ways[origin, index], 0.0
        for row in range(way.first_step, way.end_step):
            if steps[row].expected:
                hop = _hop(world, telemetry, task, options, steps[row], origin, index)
                latency_s += hop.wait_s + hop.propagation_s
                sending_s += (sign > 0) * size_kb * hop.s_per_unit
                idle_s += sign * size_kb * hop.idle_s_per_unit
                energy_j += sign * size_kb * hop.idle_s_per_unit * hop.vehicle_w
        wait_s = max(wait_s, sign * latency_s)
    option.upload_s = as_shown_s(world.network.constants[0], wait_s + sending_s)
    option.idle_delay_s += idle_s
    option.energy_j = max(option.energy_j + energy_j, 0.0)
    add_up(world.network.constants[0], option)
    option.idle_delay_s = min(option.idle_delay_s, option.delay_s)


@inline
def _lay_out(world: World, telemetry: Telemetry, task: Record, options: Records) -> None:
    graphs, steps = world.graphs, world.network.steps
    flight = graphs.flights[graphs.spare_flights[0]]  # borrowed, for the task's scales
    world.clock[0].loads = 0
    describe_flight(world, task, flight)
    for number in range(flight.edges):
        graphs.size_kb[number] = edge_kb(world, flight, number)
    for index in range(len(options)):
        option, graphs.processors[index], s_per_gi = options[index], NONE, math.inf
        if option.available and option.route != Route.DECLINE:
            load = processor_load(world, telemetry, task, option, steps[graphs.works[index]])
            graphs.processors[index], s_per_gi = _listed(world, load), load.s_per_unit
        for nth in range(flight.subtasks):
            work_gi = graphs.subtasks[flight.first_subtask + nth].work_gi * flight.work_scale
            graphs.compute_s[nth, index] = work_gi * s_per_gi if work_gi else 0.0
            graphs.placement[nth] = world.rules[0].home
    for a in range(len(options)):
        for b in range(len(options)):
            way, ends, count = graphs.ways[a, b], (graphs.processors[a], graphs.processors[b]), 0
            joined = ends[0] != ends[1] and NONE not in ends
            for row in range(way.first_step, way.end_step if joined else 0):
                if steps[row].expected:
                    hop = _hop(world, telemetry, task, options, steps[row], a, b)
                    graphs.hops[a, b, count], count = _listed(world, hop), count + 1
            graphs.hops[a, b, count] = NONE


@inline
def _listed(world: World, load: Load) -> int:
    """Its place among the loads, where each resource stands once."""
    loads, clock = world.graphs.loads, world.clock[0]
    for number in range(clock.loads):
        if loads[number].row == load.row:
            return number
    new, clock.loads = loads[clock.loads], clock.loads + 1
    new.row, new.wait_s, new.s_per_unit, new.idle_s_per_unit = load[:4]
    new.propagation_s, new.vehicle_w, new.share, new.slots = load[4:]
    return clock.loads - 1
