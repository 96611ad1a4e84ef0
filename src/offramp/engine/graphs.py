"""A task graph under way, which is a flight.

A subtask runs once it is placed and all its edges are delivered. An edge is sent once its source
is done and its target is placed, so a plan made ahead lets data go ahead. Unless it is planned, a
subtask is asked about when its last parent is done. Nothing here runs a job: each is only launched.
"""

from offramp.arrays import Record, Signed
from offramp.arrays.kernels import inline
from offramp.engine.actions import take_action
from offramp.engine.alarms import clear_alarm
from offramp.engine.extensions import extension
from offramp.engine.heaps import insert, remove
from offramp.engine.loads import node_of
from offramp.engine.outcomes import end
from offramp.engine.parts import credit, launch, lose, make_whole, new_part, retire, split
from offramp.engine.state import DROPPED, Delivery, Placing, World
from offramp.models.actions import FRACTION, QUANTITIES
from offramp.models.observation import Fate, Route
from offramp.models.topology import NONE, Gateway


@extension(False, of="graphs")
def has_graph(world: World, request: Record) -> bool:
    return world.graphs.kinds[request.application].subtasks > 0


@extension(False, of="graphs")
def is_asking(world: World) -> bool:
    """Whether a subtask is waiting to be placed."""
    return world.clock[0].asking != NONE


@extension(False, of="graphs")
def asks_later(world: World) -> bool:
    """Whether the policy may be asked about a task after its arrival."""
    flying = world.clock[0].spare_flights < len(world.graphs.flights)
    return flying and world.rules[0].placing == Placing.SUBTASKS


@extension(lambda world, until_s: until_s, of="graphs")
def next_question_s(world: World, until_s: float) -> float:
    return min(until_s, world.clock[0].now_s) if is_asking(world) else until_s


@extension(lambda world: world.clock[0].spare_slots > 0, of="graphs")
def has_room(world: World) -> bool:
    """For all the jobs that one event or decision can launch."""
    clock = world.clock[0]
    return clock.spare_slots > world.rules[0].headroom and clock.spare_flights > 0


@extension(False, of="graphs")
def divide(world: World, slot: int, row: int, choice: int) -> bool:
    """Turn a task that has just been given its option into parts, if it has any."""
    job = world.jobs[slot]
    if job.step == DROPPED:
        return False
    if has_graph(world, job.outcome):
        _take_off(world, Signed(slot), row, choice)
    elif job.action[FRACTION] < 1 and choice != world.rules[0].home:
        split(world, Signed(slot), choice, Signed(world.arrivals[row].cell))
    else:
        return False
    return True


@extension(end, of="graphs")
def finish(world: World, slot: int) -> None:
    """End a task, or leave a part for `carry_on`."""
    if world.jobs[slot].whole == NONE:
        end(world, slot)
    else:
        world.clock[0].finished = slot


@extension(of="graphs")
def carry_on(world: World) -> None:
    """Go on from a part that has just ended, if one has. It is apart so that it is inlined once."""
    slot = Signed(world.clock[0].finished)
    if slot == NONE:
        return
    job, world.clock[0].finished = world.jobs[slot], NONE
    clear_alarm(world, slot)
    credit(world, slot)
    whole = Signed(job.whole)
    if job.flight != NONE and job.step != DROPPED and not _flight(world, whole).given_up:
        _log(world, job)
        if job.edge == NONE:
            _complete(world, whole, job.subtask)
        else:
            _arrive(world, whole, job.edge)
    retire(world, slot)


@extension(of="graphs")
def place_asked(world: World, choice: int) -> None:
    """Place the subtask last shown."""
    clock = world.clock[0]
    slot = Signed(clock.asking)
    clock.asking = remove(world.queues, slot, slot)
    job = world.jobs[slot]
    whole = Signed(job.whole)
    flight = _flight(world, whole)
    take_action(world, job)
    _place(world, whole, Signed(job.subtask), choice, job)
    subtask = world.graphs.subtasks[flight.first_subtask + job.subtask]
    for nth in range(subtask.first_in, subtask.first_in if flight.given_up else subtask.end_in):
        _send(world, whole, Signed(world.graphs.edges[flight.first_edge + nth].nth_in))
    retire(world, slot)


@inline
def edge_kb(world: World, flight: Record, number: int) -> float:
    """What an edge carries in this task. Data for the vehicle scales as a result does."""
    graphs, edge = world.graphs, world.graphs.edges[flight.first_edge + number]
    alike = graphs.edges[flight.first_edge + edge.end_alike - 1]
    homeward = graphs.subtasks[flight.first_subtask + alike.target].pinned
    return edge.kb * (flight.download_scale if homeward else flight.upload_scale)


@inline
def describe_flight(world: World, request: Record, flight: Record) -> None:
    kind = world.graphs.kinds[request.application]
    flight.first_subtask, flight.subtasks = kind.first_subtask, kind.subtasks
    flight.first_edge, flight.edges = kind.first_edge, kind.edges
    flight.upload_scale = request.upload_kb / kind.upload_kb if kind.upload_kb else 1.0
    flight.download_scale = request.download_kb / kind.download_kb if kind.download_kb else 1.0
    flight.work_scale = request.work_gi / kind.work_gi if kind.work_gi else 1.0


@inline
def _flight(world: World, whole: int) -> Record:
    return world.graphs.flights[world.jobs[whole].flight]


@inline
def _take_off(world: World, slot: int, row: int, choice: int) -> None:
    graphs, rules, clock, whole = world.graphs, world.rules[0], world.clock[0], world.jobs[slot]
    make_whole(world, slot)
    clock.spare_flights -= 1
    number = whole.flight = graphs.spare_flights[clock.spare_flights]
    flight = graphs.flights[number]
    flight.arrival, flight.given_up, flight.most_gi = world.arrivals[row], False, -1.0
    describe_flight(world, whole.outcome, flight)
    for edge in range(flight.edges):
        graphs.deliveries[number, edge] = Delivery.UNSENT
    for nth in range(flight.subtasks):
        subtask, part = graphs.subtasks[flight.first_subtask + nth], graphs.parts[number, nth]
        part.option, part.parents_left = NONE, subtask.end_in - subtask.first_in
        part.edges_left = part.parents_left
        planned = graphs.placement[nth] if rules.placing == Placing.PLANNED else choice
        if subtask.pinned or rules.placing != Placing.SUBTASKS:
            _place(world, slot, nth, rules.home if subtask.pinned else planned, whole)
    start = new_part(world, slot)  # which has no steps
    world.jobs[start].subtask = 0
    launch(world, start, NONE, 0.0, 0)


@inline
def _place(world: World, slot: int, nth: int, choice: int, decided: Record) -> None:
    """By one of the options last observed, and with the action of the job that was `decided`."""
    graphs, whole, option = world.graphs, world.jobs[slot], world.options[choice]
    flight, part = graphs.flights[whole.flight], graphs.parts[whole.flight, nth]
    subtask = graphs.subtasks[flight.first_subtask + nth]
    part.option, part.helper, part.distance_m = choice, option.helper, option.distance_m
    part.unit = option.unit if uses_unit(world, choice) else NONE
    for index in range(len(QUANTITIES)):
        part.action[index] = decided.action[index]
    if option.route == Route.DECLINE:
        flight.given_up = True
        lose(whole, Fate.DECLINED.value)
    else:
        part.node = node_of(
            world, world.network.steps[graphs.works[choice]], part.unit, part.helper
        )
    if not subtask.pinned:
        world.frames[0].sent_now[option.route] += 1
        work_gi = float("inf") if option.route == Route.DECLINE else subtask.work_gi
        if work_gi > flight.most_gi:  # a task's option is that of its heaviest subtask
            flight.most_gi, outcome = work_gi, whole.outcome
            outcome.option, outcome.route, outcome.unit = choice, option.route, part.unit


@inline
def uses_unit(world: World, option: int) -> bool:
    return world.network.offers[option].gateway not in (Gateway.NOT_NEEDED, Gateway.HELPER)


@inline
def _complete(world: World, whole: int, nth: int) -> None:
    graphs, clock, number = world.graphs, world.clock[0], world.jobs[whole].flight
    flight = graphs.flights[number]
    subtask = graphs.subtasks[flight.first_subtask + nth]
    for edge in range(Signed(subtask.first_out), subtask.end_out):
        target = graphs.edges[flight.first_edge + edge].target
        child = graphs.parts[number, target]
        child.parents_left -= 1
        if child.option != NONE:
            _send(world, whole, edge)
        elif not child.parents_left:
            slot = new_part(world, whole)
            world.jobs[slot].subtask = target
            clock.asking = insert(world.queues, clock.asking, slot, target, world.jobs[whole].age)


@inline
def is_carried(world: World, edge: Record, source: Record, node: int) -> bool:
    """Whether an edge has data to move, from its placed source to a node."""
    wanted = not edge.only_to_vehicle or node == world.rules[0].home_node
    return edge.kb > 0 and wanted and source.node != node


@inline
def copy_at(world: World, number: int, edge: Record, node: int) -> int:
    """How far the data of an edge has got to a node, for any subtask of a flight."""
    graphs = world.graphs
    for alike in range(edge.first_alike, edge.end_alike):
        state = graphs.deliveries[number, alike]
        target = graphs.edges[graphs.flights[number].first_edge + alike].target
        if (
            state in (Delivery.UNDER_WAY, Delivery.ARRIVED)
            and graphs.parts[number, target].node == node
        ):
            return Signed(state)
    return Delivery.UNSENT.value


@inline
def _send(world: World, whole: int, nth: int) -> None:
    graphs, number = world.graphs, world.jobs[whole].flight
    flight = graphs.flights[number]
    edge = graphs.edges[flight.first_edge + nth]
    source, target = graphs.parts[number, edge.source], graphs.parts[number, edge.target]
    carried = is_carried(world, edge, source, Signed(target.node))
    copy = (
        copy_at(world, Signed(number), edge, Signed(target.node))
        if carried
        else Delivery.NEEDLESS.value
    )
    graphs.deliveries[number, nth] = Delivery.UNDER_WAY.value if copy == Delivery.UNSENT else copy
    if copy == Delivery.UNSENT:
        slot = _new_job(world, whole, edge.target)
        job = world.jobs[slot]
        lead = target if target.unit != NONE or source.unit == NONE else source
        job.outcome.option, job.outcome.unit = lead.option, lead.unit
        job.outcome.upload_kb = job.outcome.download_kb = edge_kb(world, flight, nth)
        job.edge, job.from_helper = nth, source.helper
        job.site = lead.unit if source.unit == NONE else source.unit
        first_step = Signed(graphs.ways[source.option, target.option].first_step)
        launch(world, slot, first_step, lead.distance_m, Signed(flight.arrival.cell))
    elif copy != Delivery.UNDER_WAY:
        _deliver(world, whole, edge.target)


@inline
def _arrive(world: World, whole: int, nth: int) -> None:
    graphs, number = world.graphs, world.jobs[whole].flight
    first_edge = graphs.flights[number].first_edge
    edge = graphs.edges[first_edge + nth]
    node = graphs.parts[number, edge.target].node
    for alike in range(edge.first_alike, edge.end_alike):
        target = graphs.edges[first_edge + alike].target
        waiting = graphs.deliveries[number, alike] == Delivery.UNDER_WAY
        if waiting and graphs.parts[number, target].node == node:
            graphs.deliveries[number, alike] = Delivery.ARRIVED
            _deliver(world, whole, target)


@inline
def _deliver(world: World, whole: int, nth: int) -> None:
    graphs, number = world.graphs, world.jobs[whole].flight
    flight, part = graphs.flights[number], graphs.parts[number, nth]
    part.edges_left -= 1
    if not part.edges_left and nth < flight.subtasks - 1:
        slot = _new_job(world, whole, nth)
        work_gi = graphs.subtasks[flight.first_subtask + nth].work_gi
        world.jobs[slot].outcome.work_gi = work_gi * flight.work_scale
        launch(world, slot, graphs.works[part.option], 0.0, 0)


@inline
def _new_job(world: World, whole: int, nth: int) -> int:
    """For a placed subtask, or for data on its way to one."""
    slot = new_part(world, whole)
    job = world.jobs[slot]
    part = world.graphs.parts[job.flight, nth]
    job.subtask, job.to_helper = nth, part.helper
    job.outcome.option, job.outcome.unit = part.option, part.unit
    for index in range(len(QUANTITIES)):
        job.action[index] = part.action[index]
    return slot


@inline
def _log(world: World, job: Record) -> None:
    spans, clock = world.graphs.spans, world.clock[0]
    if clock.spans < len(spans) and job.resource != NONE:
        span, clock.spans = spans[clock.spans], clock.spans + 1
        resource = world.network.resources[job.resource]
        span.subtask, span.edge, span.end_s = (
            job.subtask,
            job.edge,
            job.due_s - resource.propagation_s,
        )
        span.option = world.graphs.parts[job.flight, job.subtask].option
        span.start_s = span.end_s - job.work / resource.speed
