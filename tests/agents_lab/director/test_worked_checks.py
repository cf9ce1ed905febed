"""The papers' formulas, on cases small enough to work out by hand."""

from math import log

import numpy as np
import pytest
from scipy.special import logsumexp

pytest.importorskip("torch", reason="needs the lab extra")
pytest.importorskip("transformers", reason="needs the lab extra")

import torch

from hdsim_agents_lab.director.advantage.evaluation import RULES, best, weighted_vote
from hdsim_agents_lab.director.advantage.scorers import OF_STEPS, Scorer
from hdsim_agents_lab.director.training import objectives as maths
from hdsim_agents_lab.director.training.loop import overlap
from hdsim_agents_lab.director.training.report import eruptions

LN2, LN3 = log(2), log(3)


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


def near(value):
    return pytest.approx(value, abs=1e-6)


def table(values):
    """A model's reading, from its log-probabilities by step."""
    return lambda steps: [np.atleast_1d(values[step]) for step in steps]


def minimised(loss, start):
    logits = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([logits], max_iter=200, tolerance_change=1e-15, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        (value := loss(logits.log_softmax(0))).backward()
        return value

    optimiser.step(closure)
    return logits.detach().log_softmax(0)


@pytest.mark.parametrize(("as_in_code", "second"), [(False, 1.6), (True, 1.7)])
def test_prime_advantages(as_in_code, second):
    rewards = tensor([[0.2, 0.4], [-0.1, -0.3]])
    found = maths.prime_advantages(rewards, torch.ones(1, 2, 2, dtype=bool), tensor([1, 0]), as_in_code)
    assert found.flatten().tolist() == near([2.0, second, -2.0, -second])


def test_prime_is_rloo_while_its_reward_model_is_the_reference():
    mask, outcomes = torch.tensor([[[1, 1, 0], [1, 1, 1], [1, 0, 0]]], dtype=bool), tensor([1, 0, 0])
    found = maths.prime_advantages(torch.zeros(1, 3, 3), mask, outcomes)
    assert found.tolist() == [[[1.0, 1.0, 0.0], [-0.5, -0.5, -0.5], [-0.5, 0.0, 0.0]]]
    assert maths.ce_loss(torch.zeros(3), outcomes[0]).tolist() == near([LN2] * 3)


def test_the_prompt_filter_includes_its_ends():
    def kept(size):
        return maths.is_middling(torch.ones(size + 1, size).tril(-1)).nonzero().flatten().tolist()

    assert (kept(4), kept(10)) == ([1, 2, 3], [2, 3, 4, 5, 6, 7, 8])


@pytest.mark.parametrize(
    ("reward", "losses"), [(0.0, [LN2, LN2, 0.5, 2 * LN2]), (LN3, [0.287682, 0.105361, 0.25, 1.124670])]
)
def test_implicit_prm_losses(reward, losses):
    both, labels = tensor(reward, -reward), tensor(1, 0)
    found = maths.ce_loss(both, labels), maths.dpo_loss(*both), maths.kto_loss(both, labels, 0.0), maths.nca_loss(*both)
    assert [float(each.mean()) for each in found] == near(losses)


@pytest.mark.parametrize("second", [0.5, 0.93])
def test_the_running_log_ratio_is_the_soft_value_of_a_prefix(second):
    beta, policy = 0.05, {"a": log(0.8), "aa": log(second), "ab": log(1 - second)}
    scorer = Scorer(table(policy), table(dict.fromkeys(policy, -LN2)), beta, "sum", "sum")
    whole = scorer.episodes([["a", "aa"], ["a", "ab"]])
    assert [scorer.steps(["a"])[0], beta * log(np.exp(whole / beta).mean())] == near([beta * log(1.6)] * 2)


def test_a_weighted_vote_pools_equal_directions():
    drawn, scores = ["a", "b", "b", "c", "c", "c"], np.array([LN3, 0.0, 0.0, -LN3, -LN3, -LN3])
    assert (best(drawn, scores), weighted_vote(drawn, scores), weighted_vote(drawn, 0 * scores)) == ("a", "b", "c")


@pytest.mark.parametrize("divergence", sorted(set(maths.DIVERGENCES) - {"tv"}))
def test_lad_tilts_the_old_policy_by_the_advantage(divergence):
    def loss(log_probs):
        return maths.lad_loss(log_probs + LN2, tensor(2 * LN3, 0), divergence, eta=2.0).mean()

    found = minimised(loss, tensor(0, 0))
    least = {"js": 0.084950, "hellinger": 0.085786, "kl": -LN2, "reverse_kl": 2 * LN2, "jeffreys": LN2}[divergence]
    assert [*found.exp().tolist(), float(loss(found))] == pytest.approx([0.75, 0.25, least], abs=1e-4)


def test_the_slopes_of_the_divergences():
    x = tensor(4.0).requires_grad_()
    slopes = {name: float(torch.autograd.grad(f(x), x)[0]) for name, f in maths.DIVERGENCES.items()}
    expected = {"js": log(1.6) / 2, "hellinger": 0.25, "tv": 1, "kl": log(4) + 1, "reverse_kl": -0.25}
    assert slopes == near(expected | {"jeffreys": log(4) + 0.75})


class TestTheBanditOfFiftyArms:
    ARMS = torch.arange(50, dtype=torch.float64)

    def bumps(self, heights, width):
        total = sum(height * torch.exp(-0.5 * ((self.ARMS - arm) / width) ** 2) for arm, height in heights.items())
        return (total - total.min()) / (total.max() - total.min())

    @pytest.fixture
    def rewards(self):
        return self.bumps({10: 4, 25: 5, 40: 4}, 5)

    @pytest.fixture
    def start(self):
        return self.bumps({15: 1, 35: 1}, 3).log_softmax(0)

    def modes(self, shares):
        inner = shares[1:-1]
        return (((inner > shares[:-2]) & (inner > shares[2:]) & (inner > 0.01)).nonzero().flatten() + 1).tolist()

    def lad(self, old, rewards):
        return minimised(lambda new: (old.exp() * maths.lad_loss(new - old, rewards, "js", 1.0)).sum(), old)

    def test_lad_recovers_the_three_modes(self, rewards, start):
        found = self.lad(start, rewards)
        ratios = (found - start).softmax(0)
        assert self.modes(ratios) == [10, 25, 40]
        assert 0.5 * (ratios - rewards.softmax(0)).abs().sum() < 1e-3
        assert int(found.argmax()) not in (10, 25, 40)  # it is the ratio that matches, not the policy

    def test_grpo_collapses_to_one(self, rewards, start):
        logits, stream = start.clone().requires_grad_(), torch.Generator().manual_seed(0)
        optimiser = torch.optim.Adam([logits], 0.05)
        for _ in range(500):
            log_probs = logits.log_softmax(0)
            arms = torch.multinomial(log_probs.exp(), 32, True, generator=stream)
            advantages = maths.group_normalised(rewards[arms][None])[0]
            optimiser.zero_grad()
            maths.clipped_loss(log_probs[arms] - log_probs[arms].detach(), advantages, 0.2).mean().backward()
            optimiser.step()
        assert self.modes(logits.softmax(0)) == [25]
        assert logits.softmax(0)[25] > 0.95

    def test_lad_too_loses_the_lesser_modes_if_its_old_policy_keeps_moving(self, rewards, start):
        for _ in range(5):
            start = self.lad(start, 2.0 * rewards)
        assert start.exp()[18:33].sum() > 0.7


def test_the_clip_stops_the_push_only_in_the_direction_of_the_advantage():
    found = maths.clipped_loss(tensor(2, 2, 0.5, 0.5).log(), tensor(1, -1, 1, -1), 0.2)
    assert found.tolist() == near([-1.2, 2.0, -0.5, 0.8])


def test_seal_counts_a_zero_advantage_as_good():
    loss = float(maths.separation_loss(tensor(LN3, -LN3, -LN3), tensor(1, -1, 0)).mean())
    assert [loss, 0.02 * loss] == near([0.653886, 0.013078])
    assert maths.separation_loss(tensor(0, 0), tensor(1, -1)).tolist() == near([LN2, LN2])


@pytest.mark.parametrize(("other", "cosine"), [((0.0, 2.0), 0.0), ((3.0, 4.0), 0.6)])
def test_gradients_on_the_head_interfere_only_as_far_as_states_overlap(other, cosine):
    head, states = torch.zeros(3, 2, dtype=torch.float64, requires_grad=True), tensor((1.0, 0.0), other)
    first, second = (torch.autograd.grad((head @ state).log_softmax(0)[0], head)[0] for state in states)
    assert float((first * second).sum()) == near(2 / 3 * float(states[0] @ states[1]))
    assert overlap(states[None, :, None], tensor([1, 0])) == near(cosine)


def test_an_eruption_is_a_lasting_rise_of_entropy_and_is_marked_once():
    descent, cycle = np.linspace(1.0, 0.2, 20).tolist(), [0.2] * 10 + [0.6] * 10 + [0.9] * 10
    assert eruptions(descent + [0.2, 0.24] * 10) == []
    assert eruptions(descent + cycle + cycle) == [30, 60]


def test_progress_advantage_of_two_actions():
    scorer = Scorer(table([log(0.75), log(0.25)]), table([-LN2, -LN2]))
    assert scorer.steps([0, 1]).tolist() == near([0.405465, -0.693147]) == [LN3 - LN2, 0 - LN2]


@pytest.mark.parametrize("seed", range(3))
def test_progress_advantage_is_q_less_v_on_a_random_mdp(seed):
    """The policy is found by gradient ascent on the regularised return, and Q and V by soft value iteration."""
    random, (states, actions), beta, gamma = np.random.default_rng(seed), (4, 3), 0.7, 0.8
    moves, reference = random.dirichlet(np.ones(states), (states, actions)), random.dirichlet([3] * actions, states)
    rewards, values = random.normal(size=(states, actions)), np.zeros(states)
    for _ in range(150):
        q = rewards + gamma * moves @ values
        values = beta * logsumexp(q / beta, b=reference, axis=1)

    def loss(log_probs):  # [action, state]
        policy = log_probs.T.exp()
        gains = (policy * (torch.tensor(rewards) - beta * (log_probs.T - torch.tensor(reference).log()))).sum(1)
        flows = torch.einsum("sa,sat->st", policy, torch.tensor(moves))
        return -torch.linalg.solve(torch.eye(states) - gamma * flows, gains).sum()

    trained = minimised(loss, torch.tensor(reference).log().T.contiguous()).T.numpy()
    found = Scorer(table(trained), table(np.log(reference)), beta).steps(list(np.ndindex(states, actions)))
    assert found == pytest.approx((q - values[:, None]).ravel(), abs=2e-3)


@pytest.mark.parametrize(("pooling", "value"), [("min", -1.0), ("max", 0.4), ("sum", -0.6), ("last", -1.5)])
def test_each_model_is_pooled_before_the_two_are_subtracted(pooling, value):
    assert Scorer(table([[-0.1, -2.0]]), table([[-1.0, -0.5]]), of_tokens=pooling).steps([0])[0] == near(value)


def test_bottom10_averages_the_lowest_tenth():
    assert [OF_STEPS["bottom10"](np.arange(count, 0, -1.0)) for count in (3, 10, 11)] == [1.0, 1.0, 1.5]


def test_the_three_rules_of_attribution():
    assert [rule(np.array([3, -1, -2, -0.5, 4])) for rule in RULES.values()] == [3, 2, 1]
    assert [RULES["lowest"](np.array([3, 1, 2])), RULES["drop"](np.array([1, 4, 5]))] == [0, 0]
