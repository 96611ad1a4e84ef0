import copy
from collections import defaultdict
from functools import partial

import gymnasium
import numpy as np
import pytest
from pettingzoo import test as theirs
from pettingzoo.test.state_test import state_test
from worlds import plain

import offramp
from offramp import Action, Fate, InputError
from offramp.gym import ENV_ID, AgentPolicy, env, parallel_env

RING = {
    "scenario": "ring-congested",
    "settings": {"vehicles": 20, "duration_s": 40, "warmup_s": 0, "rsus.range_m": 130},
}
SLOTTED = {"scenario": "slotted", "settings": {"vehicles": 12, "duration_s": 3}}
#: Several tasks of one vehicle in a slot, and a run across two blocks of requests.
BUSY = {"scenario": plain(vehicles=4, slot_s=0.5, duration_s=25, edge__cores=3)}
ACTING = {
    "scenario": plain(
        vehicles=3,
        slot_s=0.25,
        actions={"cpu_gips": [0.2, 1.6], "server_share": [0.1, 1]},
        onboard__battery={"capacity_j": 30, "harvest_w": 1},
        objective={"delay_s": 0.5, "energy_j": 0.1},
    )
}
WORLDS = {"ring": RING, "slotted": SLOTTED, "busy": BUSY, "acting": ACTING}
GRAPHS = {"scenario": "perception", "settings": {"vehicles": 8, "duration_s": 2, "warmup_s": 0}}
each_world = pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)


def by_work(observation, mask):
    return int(observation[2] * 1000) % len(mask)


def take_turns(game, act=by_work, **reset):
    """Each turn's agent, observation, reward and info."""
    game.reset(**reset)
    turns = []
    for agent in game.agent_iter():
        seen, reward, _, ended, info = game.last()
        turns.append((agent, seen["observation"], reward, info))
        game.step(None if ended else act(*seen.values()))
    return turns


def step_together(game, act=by_work, **reset):
    """Each step's tasks, and the rewards and infos that followed."""
    (seen, infos), steps = game.reset(**reset), []
    while game.agents:
        tasks = {agent: info["task"] for agent, info in infos.items() if info["task"]}
        seen, rewards, _, _, infos = game.step({a: act(*seen[a].values()) for a in tasks})
        steps.append((tasks, rewards, infos))
    return steps


@pytest.mark.parametrize("world", [*WORLDS.values(), GRAPHS], ids=[*WORLDS, "graphs"])
@pytest.mark.filterwarnings("ignore")  # of idle agents' zeros, and of there being no picture
def test_pettingzoos_own_tests_pass(world):
    theirs.api_test(env(**world), num_cycles=100)
    theirs.parallel_api_test(parallel_env(**world), num_cycles=200)
    theirs.seed_test(partial(env, **world), num_cycles=5)
    theirs.parallel_seed_test(partial(parallel_env, **world), num_cycles=5)
    state_test(env(**world), parallel_env(**world), num_cycles=3)


@each_world
def test_in_turns_each_vehicle_earns_its_own_tasks_rewards(world):
    turns = take_turns(env(**world), options={"scenario_seed": 3})
    decided, credited, total = defaultdict(list), [], 0
    for agent, _, reward, info in turns:
        assert reward == pytest.approx(sum(share for _, share in info["credits"]))
        for (ago, _), outcome in zip(info["credits"], info["outcomes"], strict=True):
            assert decided[agent][-1 - ago].id == outcome.id
            credited.append(outcome.id)
        if info["task"]:
            assert agent == f"vehicle_{info['task'].vehicle}"
            decided[agent].append(info["task"])
        total += reward

    class Agent(AgentPolicy):
        act = staticmethod(by_work)

    summary = offramp.run(world["scenario"], Agent(), settings=world.get("settings"), seed=3)
    assert sorted(credited) == list(range(summary["tasks"]))
    assert 0 < summary["cost"] == pytest.approx(-total / summary["tasks"])


@each_world
def test_together_they_meet_the_same_outcomes_as_in_turns(world):
    steps = step_together(parallel_env(**world), seed=1)
    outcomes = []
    for now, (_, rewards, infos) in enumerate(steps):
        for agent, info in infos.items():
            assert rewards[agent] == pytest.approx(sum(share for _, share in info["credits"]))
            for (ago, _), outcome in zip(info["credits"], info["outcomes"], strict=True):
                assert steps[now - ago][0][agent].id == outcome.id
            outcomes += info["outcomes"]
    expected = [one for *_, info in take_turns(env(**world), seed=1) for one in info["outcomes"]]
    np.testing.assert_array_equal(sorted(outcomes), sorted(expected))


@pytest.mark.parametrize("more", [{}, {"slot_s": 0.01, "abort_at_deadline": True}])
def test_the_steps_that_place_a_graph_share_its_reward(more):
    settings = GRAPHS["settings"] | {"objective.delay_s": 1} | more
    world, start = {"scenario": "perception", "settings": settings}, {"scenario_seed": 3}
    single, decided, earned, ended = gymnasium.make(ENV_ID, **world), [], {}, False
    seen, info = single.reset(options=start)
    while not ended:
        decided.append(single.unwrapped.task)
        seen, _, _, ended, info = single.step(by_work(seen, info["action_mask"]))
        for (ago, share), outcome in zip(info["credits"], info["outcomes"], strict=True):
            assert decided[-1 - ago].id == outcome.id
            earned[len(decided) - 1 - ago] = share
    assert len(earned) == len(decided)
    assert len({(decided[step].id, share) for step, share in earned.items()}) < len(decided) / 3

    class Agent(AgentPolicy):
        act = staticmethod(by_work)

    summary = offramp.run("perception", Agent(), settings=settings, seed=3)
    turns = take_turns(env(**world), options=start)
    steps = step_together(parallel_env(**world), options=start)
    totals = [
        sum(earned.values()),
        sum(reward for _, _, reward, _ in turns),
        sum(sum(rewards.values()) for _, rewards, _ in steps),
    ]
    assert totals == pytest.approx([-summary["cost"] * summary["tasks"]] * 3)
    limited = step_together(parallel_env(**world, max_episode_steps=30), seed=0)
    assert sum(len(info["credits"]) for *_, infos in limited for info in infos.values()) == 30


def test_a_step_is_a_slot_and_shows_what_turns_would():
    seen = {"turns": [], "together": []}

    def noting(form):
        return lambda observation, mask: seen[form].append(observation) or 1

    take_turns(env(**SLOTTED), noting("turns"), seed=0)
    steps = step_together(parallel_env(**SLOTTED), noting("together"), seed=0)
    assert sorted(map(tuple, seen["turns"])) == sorted(map(tuple, seen["together"]))
    times_s = [{task.time_s for task in tasks.values()} for tasks, *_ in steps]
    assert {len(one) for one in times_s} == {1}
    assert len(set.union(*times_s)) == len(steps) < len(seen["turns"]) / 2


def test_a_vehicles_further_tasks_wait_for_further_steps_of_the_same_slot():
    by_slot = defaultdict(list)
    for tasks, *_ in step_together(parallel_env(**BUSY), seed=0):
        by_slot[next(iter(tasks.values())).time_s].append(set(tasks))
    assert max(map(len, by_slot.values())) > 1
    assert all(later <= rounds[0] for rounds in by_slot.values() for later in rounds)


def test_under_a_time_limit_every_decision_is_credited():
    steps = step_together(parallel_env(**SLOTTED, max_episode_steps=6), seed=0)
    credits = sum(len(info["credits"]) for *_, infos in steps for info in infos.values())
    assert (len(steps), credits) == (6, sum(len(tasks) for tasks, *_ in steps))
    turns = take_turns(env(**SLOTTED, max_episode_steps=20), seed=0)
    assert (len(turns), sum(len(info["credits"]) for *_, info in turns)) == (20 + 12, 20)


def test_the_state_is_live_while_vehicles_see_an_old_broadcast():
    game = env(plain(vehicles=2, load=3, telemetry_age_s=15, app__work_gi=50, app__upload_kb=0))
    game.reset(seed=0)
    for _ in range(5):
        game.step(0)
    state = dict(zip(game.state_names, np.expm1(game.state()), strict=True))
    seen = dict(zip(game.observation_names, game.last()[0]["observation"], strict=True))
    assert state["unit_0.servers.tasks_per_server"] == pytest.approx(5)
    assert state["vehicle_0.in_flight"] + state["vehicle_1.in_flight"] == pytest.approx(5)
    assert state[f"{game.agent_selection}.work_gi"] * 5 == pytest.approx(
        game.last()[4]["task"].work_gi
    )
    assert seen["0.work_share"] == 0


def test_a_varied_fleet_has_agents_for_its_largest():
    game = parallel_env("slotted", {"duration_s": 2}, vary={"vehicles": [3, 8]})
    acted = {len({a for tasks, *_ in step_together(game, seed=n) for a in tasks}) for n in range(6)}
    assert (len(game.possible_agents), acted) == (8, {3, 8})
    with pytest.raises(InputError, match="keep the same units"):
        env("ring", vary={"mobility.speeds_kmh": [[50], [50, 50]]})


def test_a_deep_copy_goes_on_as_the_original_would():
    game = parallel_env(**SLOTTED)
    game.reset(seed=0)
    twin, actions = copy.deepcopy(game), dict.fromkeys(game.agents, 0)
    while game.agents:
        assert game.step(actions)[1] == twin.step(actions)[1]
        np.testing.assert_array_equal(game.state(), twin.state())


@pytest.mark.parametrize(
    ("action", "speed_gips"),
    [
        (3, 0.8),
        ({"option": 3, "cpu_gips": 1.6}, 1.6),
        ({"option": np.array(3), "cpu_gips": np.float32([1.6])}, 1.6),  # a hair over, as rounded
        (Action(3, cpu_gips=1.0), 1.0),
    ],
)
def test_every_form_takes_continuous_actions(action, speed_gips):
    scenario = plain(vehicles=2, load=0.2, actions={"cpu_gips": [0.2, 1.6]})
    single, vector = (
        gymnasium.make(ENV_ID, scenario=scenario),
        gymnasium.make_vec(ENV_ID, 1, scenario=scenario),
    )
    single.reset(seed=0), vector.reset(seed=0)
    alone, batched = [], []
    while not (alone and batched):
        alone += single.step(action)[4]["outcomes"]
        vector.step(action)
        batched += list(vector.credits().outcome)
    turns = take_turns(env(scenario), lambda *_: action, seed=0)
    steps = step_together(parallel_env(scenario), lambda *_: action, seed=0)
    in_turns = [one for *_, info in turns for one in info["outcomes"]]
    together = [one for *_, infos in steps for info in infos.values() for one in info["outcomes"]]

    class Agent(AgentPolicy):
        def act(self, observation, mask):
            return action

        def hear(self, outcome):
            as_policy.append(outcome)

    as_policy = []
    offramp.run(scenario, Agent())
    for outcomes in (alone, batched, in_turns, together, as_policy):
        assert outcomes[0].fate == Fate.ON_TIME
        assert outcomes[0].computation_s == pytest.approx(outcomes[0].work_gi / speed_gips)


def test_a_bare_index_and_a_bare_mask_fit_the_space_of_continuous_actions():
    space = gymnasium.make(ENV_ID, **ACTING).action_space
    assert list(space) == ["option", "cpu_gips", "server_share"]
    assert 2 in space
    assert 4 not in space
    assert space.sample(np.int8([0, 0, 1, 0]))["option"] == 2


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"option": 3, "cpu_gips": 2}, "chose cpu_gips = 2, and its range is 0.2 to 1.6"),
        ({"option": 3, "cpu_gips": np.nan}, "chose cpu_gips = nan"),
        ({"option": 3, "power_w": 1}, "power_w = 1, which plain does not offer"),
        ({"option": 3, "cpu_gip": 1}, "Did you mean 'cpu_gips'"),
        ({"option": 3, "cpu_gips": "fast"}, "Give each quantity one number"),
        ({"cpu_gips": 1}, "gave None for the option"),
        (4, "chose option 4, and its range is 0 to 3"),
        (0.5, "Give one whole number"),
    ],
)
def test_a_bad_action_names_the_agent_and_the_task_and_changes_nothing(action, message):
    turns, together, twin = env(**ACTING), parallel_env(**ACTING), parallel_env(**ACTING)
    turns.reset(seed=0), together.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(InputError, match=rf"The agent vehicle_\d, on task 0 .*{message}"):
        turns.step(action)
    with pytest.raises(InputError, match=rf"The agent vehicle_\d, on task \d .*{message}"):
        together.step(dict.fromkeys(together.agents, action))
    for game in (together, twin):
        game.step(dict.fromkeys(game.agents, 0))
    np.testing.assert_array_equal(together.state(), twin.state())


def test_mistakes_are_named():
    game = parallel_env(**SLOTTED)
    with pytest.raises(gymnasium.error.ResetNeeded):
        game.step({})
    with pytest.warns(UserWarning, match="Did you mean 'scenario_seed'"):
        game.reset(options={"scenario_sed": 1})
    with pytest.raises(InputError, match="has no action"):
        game.step({})
    with pytest.raises(InputError, match=r"no agent 'vehicle1'. Did you mean"):
        game.step({"vehicle1": 0})
