import copy
import gc
import sys
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import TimeLimit

import offramp
from offramp import Fate, InputError
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.engine.loop import advance
from offramp.gym import ENV_ID, AgentPolicy, OffloadingEnv, OffloadingVectorEnv

# A third of the road is out of range, and the edge is too slow for many deadlines.
SMALL = {"vehicles": 60, "duration_s": 45, "warmup_s": 0, "rsus.range_m": 130}
RADIO = SMALL | {"links.model": "queue", "links.wlan.access": "shared"}


def make(**keywords):
    return gymnasium.make(ENV_ID, **{"scenario": "ring-congested", "settings": SMALL} | keywords)


def rollout(env, act, **reset):
    observation, info = env.reset(**reset)
    steps, truncated = [], False
    while not truncated:
        action = act(observation, info["action_mask"])
        observation, reward, terminated, truncated, info = env.step(action)
        assert not terminated
        assert observation in env.observation_space
        steps.append((observation, reward, info))
    return steps


def by_work(observation, mask):
    return int(observation[2] * 1000) % 3


@pytest.mark.filterwarnings("error")
def test_the_checker_passes():
    check_env(make().unwrapped)


def test_equal_outcomes_are_equivalent_though_a_drop_has_no_delay():
    one, other = (make(settings=SMALL | {"options": ["decline", "local"]}) for _ in range(2))
    one.reset(seed=0), other.reset(seed=0)
    assert data_equivalence(one.step(0), other.step(0))
    assert not data_equivalence(one.step(0)[4]["outcomes"], other.step(1)[4]["outcomes"])


def test_rollouts_repeat_under_a_seed():
    def story(env, **reset):
        return [
            (*seen, reward, info["credits"])
            for seen, reward, info in rollout(env, by_work, **reset)
        ]

    one, other = make(vary={"load": [1, 2]}), make(vary={"load": [1, 2]})
    first = story(one, seed=1)
    assert first == story(other, seed=1)
    assert first != story(one) == story(other)  # with no seed, the generator goes on
    assert first != story(one, seed=2)


def test_training_never_uses_an_evaluation_seed():
    assert make().reset(seed=0)[1]["scenario_seed"] >= FIRST_TRAINING_SEED


def test_each_decision_is_credited_once_with_its_own_outcome():
    steps = rollout(make(), by_work, seed=0)
    credited = {}
    for now, (_, reward, info) in enumerate(steps):
        assert reward == sum(share for _, share in info["credits"])
        for (steps_ago, share), outcome in zip(info["credits"], info["outcomes"], strict=True):
            assert share == -(outcome.fate != Fate.ON_TIME)
            assert outcome.option == steps[now - steps_ago][2]["action_taken"]
            assert credited.setdefault(now - steps_ago, outcome.id) == outcome.id
    assert [credited[step] for step in range(len(steps))] == list(range(len(steps)))
    assert max(ago for *_, info in steps for ago, _ in info["credits"]) > 5


def test_a_task_with_no_option_is_not_a_step():
    steps = rollout(make(settings=SMALL | {"options": ["edge"]}), lambda *_: 0, seed=0)
    outcomes = [outcome for *_, info in steps for outcome in info["outcomes"]]
    assert len(outcomes) == len(steps) < max(outcome.id for outcome in outcomes)


def test_a_masked_action_takes_the_cellular_link():
    steps = rollout(make(), lambda *_: 0, seed=0)
    pairs = pairwise(steps)
    seen = {(*before["action_mask"], after["action_taken"]) for (*_, before), (*_, after) in pairs}
    assert seen == {(1, 1, 1, 0), (0, 0, 1, 2)}


@pytest.mark.parametrize(("settings", "fields"), [(SMALL, 7 + 3 * 17), (RADIO, 7 + 3 * 21)])
def test_an_agent_does_as_a_policy_what_it_did_in_the_environment(settings, fields):
    seen = []

    class Agent(AgentPolicy):
        def act(self, observation, mask):
            seen.append(observation)
            return by_work(observation, mask)

    steps = rollout(make(settings=settings), by_work, options={"scenario_seed": 3})
    summary = offramp.run("ring-congested", Agent(), settings=settings, seed=3)
    assert np.shape(seen) == (len(steps), fields)
    np.testing.assert_array_equal(seen[1:], [step[0] for step in steps[:-1]])
    assert summary["tasks"] == len(steps)
    assert 0 < summary["missed_pct"] == pytest.approx(-100 * np.mean([step[1] for step in steps]))


def test_energy_counts_as_the_scenario_says():
    plain = rollout(make(), by_work, seed=0)
    weighted = rollout(make(settings=SMALL | {"onboard.misses_per_j": 2}), by_work, seed=0)
    spent_j = sum(outcome.energy_j for *_, info in plain for outcome in info["outcomes"])
    assert sum(a[1] - b[1] for a, b in zip(plain, weighted, strict=True)) == pytest.approx(
        2 * spent_j
    )


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        ("crossing", {"duration_s": 0.5}),
        ("ring", SMALL | {"telemetry_age_s": 1, "observations": "both"}),
        ("ring", SMALL | {"options": ["local", "edge"], "links.model": "queue"}),
    ],
)
def test_other_kinds_of_scenario(scenario, settings):
    env = make(scenario=scenario, settings=settings)
    steps = rollout(env, lambda _, mask: env.action_space.sample(mask), seed=0)
    assert len(steps) == sum(len(info["credits"]) for *_, info in steps)


def test_the_reward_is_the_users_to_choose():
    steps = rollout(make(reward=lambda outcome: -outcome.energy_j), by_work, seed=0)
    spent_j = sum(outcome.energy_j for *_, info in steps for outcome in info["outcomes"])
    assert 0 < spent_j == pytest.approx(-sum(step[1] for step in steps))


def test_a_reward_that_is_no_number_is_refused():
    def run(reward):
        return rollout(make(settings=SMALL | {"load": 20}, reward=reward), lambda *_: 0, seed=0)

    with pytest.raises(InputError, match=r"reward is nan .* dropped task's delay_s is NaN"):
        run(lambda o: -(o.delay_s + o.energy_j))
    steps = run(lambda o: -o.delay_s if o.fate <= Fate.LATE else -3 * o.deadline_s)
    assert np.isfinite([reward for _, reward, _ in steps]).all()


@pytest.mark.parametrize(
    "limited", [lambda: make(max_episode_steps=90), lambda: TimeLimit(make(), 90)]
)
def test_under_a_time_limit_each_step_earns_what_it_would_without(limited):
    def earned(steps):
        credits = ((now, credit) for now, step in enumerate(steps) for credit in step[2]["credits"])
        return sorted((now - ago, reward) for now, (ago, reward) in credits)

    def episode(env):
        return rollout(env, lambda *_: 0, seed=0)

    env, whole = limited(), episode(make())
    episode(env)
    steps = episode(env)
    outcomes = [sorted(o for s in run for o in s[2]["outcomes"])[:90] for run in (steps, whole)]
    assert [step for step, _ in earned(steps)] == list(range(90))
    assert [o.fate for o in outcomes[0]] == [o.fate for o in outcomes[1]]
    np.testing.assert_array_equal(steps[-1][0], whole[89][0])


def test_thousands_of_resets_in_mid_run_keep_memory_flat():
    env = make(settings=SMALL | {"vehicles": 20, "mobility.speeds_kmh": [50]})
    env.reset(seed=0)

    def blocks_after(resets):
        for _ in range(resets):
            env.reset()
            env.step(2)
        return sys.getallocatedblocks()

    gc.disable()  # a run's arrays must go at once, not when the collector next passes
    try:
        settled = blocks_after(2000)  # by when Python's own free lists are full
        assert blocks_after(500) - settled < 500
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "settings",
    [
        {"changes": [{"kind": "bandwidth", "link": "wan", "factor": 0.01, "at_s": 30}]},
        {"telemetry_age_s": 1, "observations": "both"},
        RADIO,
    ],
)
def test_a_deep_copy_goes_on_as_the_original_would(settings):
    def rest(env, observation):
        story, truncated = [], False
        while not truncated:
            observation, reward, _, truncated, info = env.step(by_work(observation, None))
            story.append((*observation, reward, info["credits"]))
        return story

    env = make(settings=SMALL | settings)
    env.reset(seed=0)
    for _ in range(40):
        observation = env.step(1)[0]
    compiled, twin = len(advance.signatures), copy.deepcopy(env)
    story = rest(env, observation)
    env.close()
    assert rest(twin, observation) == story
    assert len(advance.signatures) == compiled


def test_actions_and_the_acting_vehicle_are_named():
    env = make(settings=SMALL | {"edge.placement": "choice", "edge.choices": 2})
    assert env.unwrapped.action_names == ["edge-0", "edge-1", "cloud-rsu", "cloud-cell"]
    steps = rollout(env, lambda *_: 3, seed=0)
    vehicles = {o.id: o.vehicle for *_, info in steps for o in info["outcomes"]}
    assert [info["vehicle"] for *_, info in steps[:-1]] == [
        vehicles[n] for n in range(1, len(steps))
    ]


@pytest.mark.parametrize(
    "keywords",
    [
        {"vary": {"load": [1, 2], "onboard.misses_per_j": [0, 2]}},
        {"settings": SMALL | {"telemetry_age_s": 0.3}, "reward": lambda o: -o.energy_j},
        {"max_episode_steps": 50},
    ],
)
def test_the_vector_form_gives_what_single_environments_do(keywords):
    def vector(mode):
        keys = {"settings": SMALL} | keywords
        if mode == "sync" and (limit := keys.pop("max_episode_steps", None)):
            keys["wrappers"] = [lambda env: TimeLimit(env, limit)]
        return gymnasium.make_vec(ENV_ID, 3, mode, **keys)

    native, singles, episodes = vector(None), vector("sync"), 0
    assert isinstance(native, OffloadingVectorEnv)
    native.action_space.seed(0)
    np.testing.assert_array_equal(native.reset(seed=5)[0], singles.reset(seed=5)[0])
    for _ in range(1200):
        actions = native.action_space.sample()
        (*ours, info), (*theirs, expected) = native.step(actions), singles.step(actions)
        for got, wanted in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(got, wanted)
        for key in ("action_mask", "vehicle"):
            np.testing.assert_array_equal(info[key], expected[key])
        assert sorted(native.credits()[["copy", "steps_ago", "reward"]].tolist()) == sorted(
            (number, *credit)
            for number, own in enumerate(expected.get("credits", ()))
            for credit in own or ()
        )
        episodes += ours[3].sum()
    assert episodes >= 3


def test_every_step_is_credited_when_thousands_of_tasks_are_under_way():
    slow = {"load": 40, "duration_s": 25, "links.cell.propagation_s": 30, "telemetry_age_s": 0.1}
    steps = rollout(make(settings=SMALL | slow), lambda *_: 2, seed=0)
    credits = [(now, ago) for now, step in enumerate(steps) for ago, _ in step[2]["credits"]]
    assert sorted(now - ago for now, ago in credits) == list(range(len(steps)))
    assert max(ago for _, ago in credits) > 2000


def test_a_bad_action_steps_no_copy():
    envs, twin = (gymnasium.make_vec(ENV_ID, 2, settings=SMALL) for _ in range(2))
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(InputError, match=r"copy 1, on task 0 .* option 3, and its range is 0 to 2"):
        envs.step([0, 3])
    with pytest.raises(InputError, match="one whole number for each of the 2 copies"):
        envs.step([0.5, 1])
    np.testing.assert_array_equal(envs.step([1, 1])[0], twin.step([1, 1])[0])


def test_mistakes_are_named():
    env = OffloadingEnv(settings=SMALL)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    with pytest.raises(InputError, match="range is 0 to 2"):
        env.step(-1)
    with pytest.raises(InputError, match="Did you mean 'scenario_seed'"):
        env.reset(options={"scenario_sed": 1})
    with pytest.raises(InputError, match="keep the same options"):
        make(vary={"options": [["edge"]]})
    with pytest.raises(InputError, match="no task to decide"):
        make(settings=SMALL | {"duration_s": 5}).reset()


@pytest.mark.filterwarnings("error")
def test_the_checker_passes_with_continuous_actions():
    check_env(make(settings=SMALL | {"actions.server_share": [0.1, 1]}).unwrapped)


def test_rewards_follow_each_copys_objective(tmp_path):
    (tmp_path / "cost.py").write_text("def cost(outcome):\n    return 7 + outcome.energy_j\n")
    function = {"file": str(tmp_path / "cost.py"), "function": "cost"}
    objectives = [function, {"missed": 0, "energy_j": 2}]
    envs = gymnasium.make_vec(ENV_ID, 6, settings=SMALL, vary={"objective": objectives})
    envs.reset(seed=0)
    forms = set()
    for _ in range(100):
        rewards, credits = envs.step(np.full(6, 2))[1], envs.credits()
        assert rewards == pytest.approx(np.bincount(credits["copy"], credits.reward, 6))
        for number, _, reward, _, outcome in credits:
            costs = [7 + outcome["energy_j"], 2 * outcome["energy_j"]]
            forms.add((number, costs.index(pytest.approx(-reward))))
    assert (len(forms), {form for _, form in forms}) == (6, {0, 1})
