"""From training to a campaign, as a user goes, at a small size."""

import json
import pickle
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

pytest.importorskip("torch", reason="needs the lab extra")
pytest.importorskip("transformers", reason="needs the lab extra")

import torch
import transformers

from hdsim import InputError
from hdsim_agents_lab.director import search
from hdsim_agents_lab.director.advantage import scorers
from hdsim_agents_lab.director.advantage.evaluation import decisive_lapses, decisive_mistakes
from hdsim_agents_lab.director.advantage.scorers import CachedModel, Scorer
from hdsim_agents_lab.director.advantage.study import advantage
from hdsim_agents_lab.director.encounter_templates import TemplatePlacer
from hdsim_agents_lab.director.env import DirectorEnv, Rollout, groups_of, roll_out
from hdsim_agents_lab.director.grammar import WAIT, DriverView, Step, describe_scene, directions_for
from hdsim_agents_lab.director.policy import new_director
from hdsim_agents_lab.director.rollout import RolloutOutcome, outcome_of
from hdsim_agents_lab.director.saved import SavedDirector
from hdsim_agents_lab.director.training.loop import Training
from hdsim_agents_lab.director.training.options import Hyperparameters
from hdsim_agents_lab.director.training.study import train
from hdsim_evaluation import stress
from hdsim_evaluation.campaign.modes import search_plan
from hdsim_evaluation.campaign.worker import run_job
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_scenarios.encounters import LAPSE_END, LAPSES
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.timeline import Lapse

SMALL = {
    "routes": 4,
    "scouting": 160,
    "episodes": 60,
    "test_episodes": 10,
    "recipe": ["prompts=4", "group=8"],
    "seed": 1,
}
DRIVERS = [DriverView("oncoming", "yields", 55.0, 12.4), DriverView("left_lane", "merging", -2.4, 15.6)]
SCENE, SHORTER = describe_scene(1, ("lights", 1), 13.9, DRIVERS), describe_scene(0, ("road", 0), 8.0, DRIVERS[:1])
FAILED = RolloutOutcome(True, ("cut_in", "road 1"))
STACKS = """
from hdsim import Control
from hdsim_validation.studies.planners import pursue

class Slowing:
    t = 0.0
    def step(self, obs):
        assert obs.t - self.t < 0.11
        self.t = obs.t
        return Control(-2.5, pursue(obs))

class Broken:
    def step(self, obs):
        return 1 / 0
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(**SMALL, out=tmp_path_factory.mktemp("trained"))


@pytest.fixture(scope="module")
def saved(trained):
    return SavedDirector.at(trained.folder)


@pytest.fixture(scope="module")
def reference(saved):
    return saved.load()[1]


@pytest.fixture(scope="module")
def training_env(saved):
    return DirectorEnv(saved.card.settings, saved.card.routes, saved.card.casts, is_training=True)


def chances(director, scene):
    steps = [Step(scene, direction) for direction in directions_for(scene.names)]
    return {
        step.direction: float(np.exp(own.sum()))
        for step, own in zip(steps, CachedModel(director).log_probs(steps), strict=True)
    }


def same_weights(first, second):
    return all(map(torch.equal, first.parameters().values(), second.parameters().values()))


class ToyEnv:
    """In place of a `DirectorEnv`: two decisions, and a failure only if the second has a long lapse."""

    templates = range(8)

    def tree(self, number):
        return self

    def after(self, steps):
        return (SHORTER, SCENE)[len(steps)] if len(steps) < 2 else self.scripted({1: steps[1].direction})

    def scripted(self, script):
        return FAILED if script[1][-1] == "long" else RolloutOutcome()

    def release(self):
        pass


def test_a_scene_text_is_short_and_in_a_fixed_order():
    assert SCENE.text == "2s lights left 14m/s ; left_lane merging -2m 16m/s ; oncoming yields 60m 12m/s :"


def test_the_warm_start_gives_equal_odds_to_all_that_the_grammar_allows(reference):
    odds = chances(reference, SCENE)
    assert sum(odds.values()) == pytest.approx(1.0, abs=1e-5)
    assert odds.pop(WAIT) == pytest.approx(1 / 3, abs=0.08)
    assert list(odds.values()) == pytest.approx([1 / 45] * 30, rel=0.4)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    """A model that spells words letter by letter, under LoRA."""
    pytest.importorskip("peft", reason="needs the lab extra")
    from tokenizers import Tokenizer, models

    folder, letters = tmp_path_factory.mktemp("model"), {chr(code): code for code in range(128)}
    transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE(letters, []))).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=128, initializer_range=0.3, **sizes))
    model.save_pretrained(folder)
    return new_director(str(folder))


def test_directions_are_drawn_with_the_probabilities_that_they_are_scored_with(adapted):
    for director, count in ((new_director(None), 400), (adapted, 40)):
        drawn = director.sample([SCENE, SHORTER] * count, np.random.default_rng(0))
        for scene, own in ((SCENE, Counter(drawn[::2])), (SHORTER, Counter(drawn[1::2]))):
            odds = chances(director, scene)
            assert sum(odds.values()) == pytest.approx(1.0, abs=1e-5)
            assert own.keys() <= odds.keys()
            assert all(abs(own[each] - count * p) < 4 * (count * p) ** 0.5 + 1 for each, p in odds.items())


def test_only_the_adapter_of_a_pretrained_model_is_trained(adapted):
    before, training = (
        chances(adapted, SHORTER),
        Training(adapted, ToyEnv(), "prime+seal", Hyperparameters(prompts=4), 0),
    )
    training.iterate()
    assert all("lora" in name for name in training.director.parameters())
    assert chances(adapted, SHORTER) == before != chances(training.director, SHORTER)


@pytest.mark.parametrize(
    ("method", "recipe"),
    [("grpo", {}), ("rloo", {}), ("prime", {}), ("prime", {"prime_form": "code"}), ("lad+seal", {})],
)
def test_every_method_solves_a_toy_task(reference, method, recipe):
    training = Training(reference, ToyEnv(), method, Hyperparameters(prompts=8, learning_rate=3e-3, **recipe), 0)
    for _ in range(6):
        training.iterate()
    assert sum(p for direction, p in chances(training.director, SCENE).items() if direction[-1] == "long") > 0.6


def test_seal_reaches_the_policy_unless_its_weight_is_zero(reference):
    runs = [
        Training(reference, ToyEnv(), method, Hyperparameters(prompts=4, seal_weight=weight), 0)
        for method, weight in (("grpo", 0.02), ("grpo+seal", 0.0), ("grpo+seal", 0.02))
    ]
    for run in runs:
        run.iterate()
    plain, weightless, sealed = (list(chances(run.director, SCENE).values()) for run in runs)
    assert weightless == pytest.approx(plain, abs=1e-6)
    assert sealed != pytest.approx(plain, abs=1e-6)


def test_a_resumed_run_is_the_unbroken_one(reference, tmp_path):
    whole, stopped, resumed = (
        Training(reference, ToyEnv(), "prime+seal", Hyperparameters(prompts=4), 3) for _ in range(3)
    )
    whole.run(3, tmp_path / "whole")
    stopped.run(2, tmp_path / "broken")
    resumed.run(3, tmp_path / "broken")
    assert resumed.log == whole.log
    assert same_weights(resumed.director, whole.director)
    assert not same_weights(resumed.director, stopped.director)


@pytest.mark.parametrize("loss", scorers.LOSSES)
def test_an_implicit_prm_learns_which_step_matters_from_outcomes_alone(reference, loss, monkeypatch):
    monkeypatch.setattr(scorers, "UPDATES", 12)
    episodes = roll_out(reference.sample, ToyEnv(), groups_of([0], 200), [0])
    model = scorers.train_reward_model(reference, episodes, loss, np.random.default_rng(0))
    scorer = Scorer(CachedModel(model).log_probs, CachedModel(reference).log_probs, scorers.BETA, "sum")
    steps = [Step(SCENE, direction) for direction in directions_for(SCENE.names)]
    assert steps[scorer.steps(steps).argmax()].direction[-1] == "long"


def test_replay_finds_the_decisive_step():
    idle, long = Step(SHORTER, ("oncoming", "glance", "brief")), ("left_lane", "glance", "long")
    won, lost = (
        Rollout(0, (idle, Step(SCENE, long)), FAILED),
        Rollout(0, (idle, Step(SCENE, WAIT)), RolloutOutcome()),
    )

    def sampler(scenes, random):
        return [long if scene == SCENE else WAIT for scene in scenes]

    assert decisive_lapses(ToyEnv(), [won, lost]) == [(won.steps, 1)]
    assert decisive_mistakes(sampler, ToyEnv(), [won, lost], [0]) == [(lost.steps, 1)]


def test_the_folder_is_a_lab_folder_and_a_director(trained, saved):
    methods = json.loads((trained.folder / "results.json").read_text())["methods"]
    assert list(methods) == ["grpo", "untrained", "random", "evolve"]
    assert methods["grpo"]["failure_rate"].keys() == {"mean", "low", "high", "n"}
    assert pq.read_table(trained.folder / "runs.parquet")["method"].to_pylist() == list(methods)
    assert pq.read_table(trained.folder / "curves.parquet")["episodes"].to_pylist() == [32, 64]
    assert (saved.card.method, saved.card.episodes) == ("grpo", 160 + 64)
    assert "1000000000" not in trained.report.read_text()  # the bound of one seed's interval


def test_a_stopped_study_goes_on_and_another_is_refused(trained, tmp_path):
    folder = shutil.copytree(trained.folder, tmp_path / "copy")
    with pytest.raises(InputError, match="already holds results"):
        train(**SMALL, out=folder)
    for name in ("results.json", "runs.parquet", "report.html", "journal/random-1.json"):
        (folder / name).unlink()
    with pytest.raises(InputError, match=r"unfinished study with --weather 'clear', not 'fog'"):
        train(**SMALL, weather="fog", out=folder)
    assert train(**SMALL, out=folder).document == trained.document


def test_no_template_fails_without_a_lapse(training_env):
    assert not any(training_env.tree(number).scripted({}).failure for number in range(len(training_env.templates)))


def test_a_rollout_depends_only_on_arguments_that_can_be_pickled(training_env, reference):
    arguments = reference.sample, training_env, groups_of([0], 4), [5]
    assert len(sent := pickle.dumps(arguments)) < 1_000_000
    assert roll_out(*pickle.loads(sent)) == roll_out(*arguments)


def test_every_direction_keeps_to_the_bounds_of_a_search(saved, reference):
    env, lapses = DirectorEnv(saved.card.settings, 4, saved.card.casts), 0
    for number, steps, _ in roll_out(reference.sample, env, groups_of(range(12), 1), [0]):
        controls, names = env.tree(number).controls, [step.direction[0] for step in steps if step.direction != WAIT]
        assert len(set(names)) == len(names)
        for scene, _ in steps:
            for direction in directions_for(scene.names)[1:]:
                (shortest, longest), lapse = LAPSES[direction[1]][1], controls.interventions(Step(scene, direction))[1]
                end = (
                    lapse.tick * controls.dt + lapse.duration - controls.drivers[direction[0]].latest_end + LAPSE_END[1]
                )
                assert shortest <= lapse.duration <= longest
                assert LAPSE_END[0] - 0.01 <= end <= LAPSE_END[1] + 0.01
                lapses += 1
    assert lapses > 300


def test_a_campaigns_episodes_replay_and_have_the_outcomes_of_training(
    saved, training_env, reference, tmp_path, monkeypatch
):
    """Forks in memory, and the verdict without files, against the harness itself."""
    rollouts = roll_out(reference.sample, training_env, groups_of([0], 128), [0])
    won = next(each for each in rollouts if each.outcome.failure)
    monkeypatch.setattr(TemplatePlacer, "encounter", lambda self, templates, random: templates[0].original(self.space))
    script = SimpleNamespace(sample=lambda scenes, random: [dict(won.steps)[scenes[0]]])
    hooks, directing, outcomes = [], search.DirectorHook, []
    monkeypatch.setattr(search, "DirectorHook", lambda *args: hooks.append(directing(*args)) or hooks[-1])
    for number, job in enumerate(
        next(search_plan(training_env.settings, "director", 3, None, 4, saved.folder).batches([]))
    ):
        if number == 2:
            monkeypatch.setattr(search, "_loaded", lambda *args: script)
        assert not isinstance(run_job(tmp_path, pickle.loads(pickle.dumps(job))), str)  # else a traceback
        episode, steps = SavedEpisode(tmp_path / job.path), tuple(hooks[-1].steps)
        outcomes.append(outcome_of(episode.findings["failures"]))
        assert training_env.tree(0).after(steps) == outcomes[-1]
        recorded = [done for done in episode.timeline if isinstance(done, Lapse)]
        assert len(recorded) == sum(step.direction != WAIT for step in steps)
        assert replay(episode.folder)["identical"]
    assert outcomes[-1] == won.outcome


def test_a_users_stack_is_run_from_the_start_for_each_decision(saved, reference, tmp_path):
    (file := tmp_path / "stacks.py").write_text(STACKS)
    settings = saved.card.settings.model_copy(update={"stack": f"{file}:Slowing"})
    [rollout] = roll_out(reference.sample, DirectorEnv(settings, 4, saved.card.casts, True), [(0, ())], [0])
    speeds = [int(step.scene.text.split()[3].removesuffix("m/s")) for step in rollout.steps]
    assert rollout.outcome.error is None
    assert speeds == sorted(set(speeds), reverse=True)
    assert len(speeds) > 1
    with pytest.raises(InputError, match=r"(?s)fails in every episode.*ZeroDivisionError"):
        train(stack=f"{file}:Broken", routes=1, out=tmp_path / "out")


def test_the_advantage_study_has_every_scorer(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(scorers, "UPDATES", 2)
    result = advantage(director=trained.folder, encounters=4, best_of=2, seeds=1, out=tmp_path)
    methods, oracle = result.document["methods"], result.document["cases"][0]["oracle"]
    assert {"random", "progress_advantage", "self_certainty", *(f"prm_{loss}" for loss in scorers.LOSSES)} < set(
        methods
    )
    assert all(each["best_episode"]["mean"] <= oracle for each in methods.values())


@pytest.mark.parametrize(
    ("call", "flags", "message"),
    [
        (train, {"method": "prme"}, "--method 'prme' is not known. Did you mean 'prime'"),
        (train, {"recipe": ["divergence=l2"]}, "--recipe 'divergence=l2': should be 'js'"),
        (train, {"recipe": ["rate"]}, "--recipe 'rate': should be KEY=VALUE"),
        (train, {"episodes": 0}, "--episodes 0: should be greater"),
        (train, {"routes": 1, "model": "./absent"}, "--model './absent': there is no such folder"),
        (train, {"routes": 1, "scouting": 2}, "--scouting 2: no lapse made 'basic' fail on 'town'"),
        (stress, {"search": "director"}, "needs --director DIR"),
        (stress, {"search": "evolve", "director": "x"}, "--director 'x' needs --search director"),
        (stress, {"search": "director", "director": "absent"}, "--director 'absent' has no director.json"),
    ],
)
def test_bad_flags_are_named(call, flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        call(**flags, out=tmp_path)


def test_a_directors_files_may_be_saved_again_but_not_damaged(saved, tmp_path):
    card, weights = (
        shutil.copy(saved.folder / name, tmp_path / name) for name in ("director.json", "director.safetensors")
    )
    text = card.read_text()
    card.write_text(text.replace("\n", "\r\n"), encoding="utf-16")
    assert SavedDirector.at(tmp_path).digest == saved.digest
    with pytest.raises(InputError, match="--traffic 'normal' leaves the director nobody"):
        stress(search="director", director=tmp_path, traffic="normal", routes=1, out=tmp_path / "out")
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(InputError, match=r"director\.safetensors' cannot be read"):
        SavedDirector.at(tmp_path).load()
    card.write_text(text.replace('"pace": ', '"pace": -', 1))
    with pytest.raises(InputError, match=r"casts\.0\.parts\.0\.pace is -"):
        SavedDirector.at(tmp_path)


@pytest.mark.slow
def test_the_quick_director_finds_twice_what_random_does_and_its_failures_shrink(tmp_path):
    train(quick=True, out=tmp_path / "director")
    directed = stress(search="director", director=tmp_path / "director", budget=100, out=tmp_path / "directed")
    uniform = stress(search="random", budget=100, out=tmp_path / "random")
    ours, theirs = (sum(outcome_of(row["failures"]).reward for row in each.episodes) for each in (directed, uniform))
    assert ours >= 2 * max(theirs, 1)
    assert shrink(directed.folder, out=tmp_path / "cases")["cases"]
