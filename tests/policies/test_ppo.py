import numpy as np
import pytest
from worlds import plain

import offramp
from offramp import Fate, InputError, UnfitError
from offramp.engine.replication import Replication
from offramp.gym import AgentPolicy
from offramp.learning.ppo import outputs
from offramp.models.file import ModelFile
from offramp.policies.driver import simulate
from offramp.policies.ppo import training
from offramp.policies.ppo.experience import estimate_advantages
from offramp.policies.ppo.policy import load
from offramp.policies.rules import LeastDelay

#: Only the vehicle is in time, and it takes 1 / f seconds and f² joules for a task: at the
#: nominal 2 GIPS it draws 8 W. The cost 1 / f + f² / 2 is least at f = 1.
FREQUENCY = plain(
    vehicles=400,
    duration_s=100,
    load=0.02,
    options=["edge", "local"],
    app__deadline_s=4,
    edge__core_gips=0.01,
    app__edge_hold_pct=100,
    onboard={"core_gips": 2, "processor_w": 8},
    actions={"cpu_gips": [0.4, 3]},
    objective={"delay_s": 1, "energy_j": 0.5},
)


def trained(steps, seed=0, scenario=FREQUENCY, **params):
    params |= {"steps": steps, "batch_rows": 512}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "ROLLOUT", 4096)
        patch.setattr(training, "MOST_COPIES", 8)
        return offramp.train(
            scenario, "ppo", vary={"load": [scenario.load]}, params=params, seed=seed
        )


def outcomes_under(policy, scenario=FREQUENCY):
    batches = []
    simulate(Replication(scenario, 0), policy, lambda rows: batches.append(rows.copy()))
    return np.sort(np.concatenate(batches), order="id").view(np.recarray)


@pytest.fixture(scope="module")
def model():
    return trained(100_000)


def test_it_finds_the_option_and_the_frequency_that_are_best_by_hand(model):
    outcomes = outcomes_under(load(model))
    local = outcomes[outcomes.option == 1]
    assert len(local) > 0.98 * len(outcomes)
    assert np.median(local.work_gi / local.computation_s) == pytest.approx(1, abs=0.15)
    (first,), *_, (last,) = model.metadata["cost_curve"]
    assert last < 0.6 * first


def test_it_gives_up_a_task_that_would_make_others_late():
    # A long task is in time at the edge, and on no other route, but holds up many short ones.
    kind = {"share_pct": 50, "upload_kb": 0, "download_kb": 0}
    short = kind | {"interval_s": 1, "work_gi": 0.02, "deadline_s": 0.3}
    long = kind | {"interval_s": 40, "work_gi": 1, "deadline_s": 3}
    scenario = plain(
        vehicles=20,
        duration_s=400,
        options=["edge", "decline"],
        edge__discipline="fifo",
        applications={"short": short, "long": long},
    )
    ours = outcomes_under(load(trained(100_000, scenario=scenario, trace=0.5)), scenario)
    theirs = outcomes_under(LeastDelay(), scenario)
    assert np.mean(ours.option[ours.application == 1]) > 0.8
    assert np.mean(ours.fate != Fate.ON_TIME) < 0.5 * np.mean(theirs.fate != Fate.ON_TIME)


def test_the_compiled_actor_is_the_network_that_was_trained():
    model, expected = trained(1), []
    rng = np.random.default_rng(0)
    stirred = {"head.weight": rng.normal(0, 0.05, (32, 2)).astype("f")}
    model = ModelFile("ppo", {**model.tensors, **stirred}, model.metadata)

    class Plain(AgentPolicy):
        def choose(self, task, options):
            self.draw = task.draw
            return super().choose(task, options)

        def act(self, observation, mask):
            heads = np.asarray(outputs(model.tensors, np.arange(2), observation[None]))[0]
            option = int(self.draw > 1 / (1 + np.exp(heads[1, 0] - heads[0, 0])))
            expected.append(option)
            return {"option": option, "cpu_gips": np.interp(heads[option, 1], (0, 1), (0.4, 3))}

    short = FREQUENCY.model_copy(update={"duration_s": 10})
    ours, theirs = outcomes_under(load(model), short), outcomes_under(Plain(), short)
    assert ours.option.tolist() == expected
    assert set(expected) == {0, 1}
    assert ours.energy_j == pytest.approx(theirs.energy_j, rel=1e-4)


def test_advantages_by_hand():
    # The second step ends a run, and the last only lends its value.
    rewards, values, discounts = np.float32([[1, 2, 4, 9], [1, 1, 2, 6], [0.5, 0, 0.5, 0.5]])[
        ..., None
    ]
    estimate_advantages(
        rewards, values, discounts, np.full_like(values, 0.25), found := np.empty_like(values)
    )
    assert found.ravel().tolist() == [1 + 0.5 * (1 + 0.25 * 1) - 1, 2 - 1, 4 + 0.5 * 6 - 2, 0]


def test_a_seed_gives_the_same_file_and_another_seed_another():
    assert trained(1, 1).to_bytes() == trained(1, 1).to_bytes() != trained(1, 2).to_bytes()


def test_its_file_runs_in_another_scenario_with_warnings(model, tmp_path):
    (path := tmp_path / "mine.safetensors").write_bytes(model.to_bytes())
    other = plain(options=["cloud-cell", "local"], actions={"cpu_gips": [1.3, 1.3]})
    warnings = " ".join(offramp.run(other, path)["warnings"])
    assert "never takes cloud-cell" in warnings
    assert "other continuous actions" in warnings
    outcomes = outcomes_under(load(model), other)
    outcomes = outcomes[outcomes.fate <= offramp.Fate.LATE]
    assert outcomes.work_gi / outcomes.computation_s == pytest.approx(1.3)
    outcomes = outcomes_under(load(model), plain())
    outcomes = outcomes[outcomes.option == 3]
    assert outcomes.work_gi[0] / outcomes.computation_s[0] == pytest.approx(0.8)
    with pytest.raises(UnfitError, match="would be blind"):
        offramp.run(plain(observations="client"), path)
    with pytest.raises(InputError, match="holds a 'ppo' model"):
        offramp.export(path, tmp_path / "mine.onnx")


@pytest.mark.parametrize("name", ["task.weight", "hidden.weight", "head.bias", "route.bias"])
def test_a_model_whose_parts_do_not_fit_is_refused(model, name):
    cut = {**model.tensors, name: model.tensors[name][:-1]}
    with pytest.raises(InputError, match="Train it again"):
        load(ModelFile("ppo", cut, model.metadata))


def test_mistakes_in_training_are_named():
    with pytest.raises(InputError, match="Did you mean 'steps'"):
        offramp.train(FREQUENCY, "ppo", params={"step": 5})
    with pytest.raises(UnfitError, match="one set of options"):
        offramp.train(plain(), "ppo", vary={"options": [["edge"], ["local"]]}, seed=1)
    with pytest.raises(InputError, match="too few tasks"):
        offramp.train(plain(), "ppo", settings={"load": 1e-6}, seed=1)
