"""The critic, and how the learner treats stored turns."""

from dataclasses import replace

import pytest
import torch

from architectures import save_random_model
from cotrain.config.environment import Critic as Settings
from cotrain.config.policy import Lora, Optimizer
from cotrain.config.training import Compute, Train
from cotrain.core.turns import Transition
from cotrain.core.weights import Weights
from cotrain.engines.learning.critic import Critic
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader
from cotrain.errors import NonFiniteError, UserError
from scripted import turn

WIDTH = 16
FIRST, SECOND, BEYOND = 0, 1, 2  # states
ON, QUIT, WIN, LOSE = 3, 4, 5, 6  # actions


def one_hot(completions):
    """The state, and then the action, which here is possible in one state only."""
    return torch.eye(WIDTH)[torch.tensor([[c.prompt_ids[0], c.token_ids[0]] for c in completions])]


def step(state, action, reward, following=None):
    made = turn([action], prompt=[state], reward=reward)
    made.transition = Transition(following and following.completion)
    return made


def small_mdp():
    """From the first state, go on or quit for 0.3. From the second, win 1 or lose."""
    win, lose = step(SECOND, WIN, 1), step(SECOND, LOSE, 0)
    return [step(FIRST, ON, 0, win), step(FIRST, QUIT, 0.3), win, lose]


def trained(turns, read=one_hot, width=WIDTH, **settings):
    usual = {"discount": 0.9, "learning_rate": 1e-3, "updates": 1000}
    critic = Critic(width, Settings(**usual | settings))
    critic.compute_values(turns, read)
    return critic


def noted(turns, name):
    return [made.notes[name] for made in turns]


def learner_of(folder, tokens=None, lora=None, **loss):
    loader, start = ModelLoader(), Weights(str(folder))
    policy, reference = loader.trainable(start, lora, 0), loader.frozen(start)
    compute = Compute(micro_batch_tokens=tokens)
    return Learner(policy, reference, Optimizer(), Train(loss=loss), compute)


# The τ-expectile of two equally likely values is τ · the higher + (1 - τ) · the lower.
@pytest.mark.parametrize(
    ("expectile", "first", "going_on", "second"),
    [(0.5, 0.375, 0.45, 0.5), (0.7, 0.531, 0.63, 0.7), (0.9, 0.759, 0.81, 0.9)],
)
def test_it_recovers_the_values_of_a_small_mdp(expectile, first, going_on, second):
    trained(turns := small_mdp(), expectile=expectile)
    assert noted(turns, "q") == pytest.approx([going_on, 0.3, 1, 0], abs=0.005)
    assert noted(turns, "v") == pytest.approx([first, first, second, second], abs=0.005)


def test_it_recovers_them_from_a_real_models_states(model_folder):
    turns, learner = small_mdp(), learner_of(model_folder)
    trained(turns, learner.states, learner.policy.width, updates=1500)
    assert noted(turns, "q") == pytest.approx([0.63, 0.3, 1, 0], abs=0.02)
    assert noted(turns, "v") == pytest.approx([0.531, 0.531, 0.7, 0.7], abs=0.02)


def test_a_terminal_step_is_worth_its_reward_alone_and_one_cut_off_looks_ahead():
    unplayed = turn([0], prompt=[SECOND])
    # The first state comes first, and is worth 1, so looking past an end would show.
    turns = [step(SECOND, WIN, 1), step(FIRST, QUIT, 0.2), step(BEYOND, ON, 0.2, unplayed)]
    trained([*turns, unplayed])
    assert noted(turns, "q") == pytest.approx([1, 0.2, 0.2 + 0.9 * 1], abs=0.005)
    assert not unplayed.notes


def test_a_new_critic_prefers_nothing_and_its_targets_follow_at_their_rate():
    critic = Critic(WIDTH, Settings(target_rate=0.25, learning_rate=0.1))
    turns = small_mdp()
    assert critic.values(one_hot([made.completion for made in turns])) == [(0, 0)] * 4
    critic.compute_values(turns, one_hot)
    assert noted(turns, "q_loss") == pytest.approx([0, 0.09, 1, 0])
    assert critic.heads.q[-1].bias.item() == pytest.approx(0.1)  # Adam's first step is its rate
    assert critic.targets.q[-1].bias.item() == pytest.approx(0.025)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("tokens", [None, 9])
def test_states_do_not_depend_on_padding_or_on_the_batch(model_folder, tmp_path, family, tokens):
    learner = learner_of(save_random_model(family, model_folder, tmp_path), tokens)
    rows = [([4, 5], [6]), ([4, 5, 6, 7], [8, 9, 3]), ([4, 5], [7, 7]), ([9] * 11, [3, 4, 5, 6])]
    states = learner.states([turn(said, prompt=prompt).completion for prompt, said in rows])
    for found, (prompt, said) in zip(states, rows, strict=True):
        plain = ModelLoader().frozen(Weights(str(tmp_path))).model
        alone = plain(torch.tensor([prompt + said]), output_hidden_states=True).hidden_states[-1][0]
        torch.testing.assert_close(found, alone[[len(prompt) - 1, -1]], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("lora", [None, Lora(rank=2)])
def test_no_gradient_leaks_between_critic_and_actor(model_folder, lora):
    learner, turns = learner_of(model_folder, lora=lora, importance_cap=None), small_mdp()
    before = {name: p.clone() for name, p in learner.policy.trainable().items()}
    critic = trained(turns, learner.states, learner.policy.width, updates=3)
    assert any(noted(turns, "q"))
    assert all(p.grad is None for p in learner.policy.model.parameters())
    torch.testing.assert_close(learner.policy.trainable(), before, atol=0, rtol=0)
    learner.backward({made: [made.notes["q"]] for made in turns})
    assert all(p.grad is None for p in critic.heads.parameters())


def test_stored_turns_have_the_gradient_of_weighted_imitation_whatever_else_the_loss_has(
    model_folder,
):
    learner = learner_of(model_folder, kl=5, entropy=5)
    plain = ModelLoader().trainable(Weights(str(model_folder)), None, 0)
    for policy in (learner.policy, plain):  # away from the reference
        torch.manual_seed(0)
        for parameter in policy.trainable().values():
            parameter.data += 0.05 * torch.randn_like(parameter)
    rows = [([4, 5], [6], 20.0), ([4, 5, 6, 7], [8, 9, 3], 0.5)]
    batch = {}
    for prompt, said, weight in rows:
        made = turn(said, prompt=prompt)
        made.completion = replace(made.completion, logprobs=(), stored=True)
        batch[made] = [weight] * len(said)
        logits = plain.model(torch.tensor([prompt + said])).logits[0, len(prompt) - 1 : -1]
        (weight * torch.nn.functional.cross_entropy(logits, torch.tensor(said)) / 2).backward()
    assert list(learner.backward(batch)) == ["loss"]
    ours, theirs = ({n: p.grad for n, p in x.trainable().items()} for x in (learner.policy, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


def test_a_restored_critic_goes_on_exactly(tmp_path):
    trained(small_mdp(), updates=5).save(tmp_path, with_optimizer=True)
    resumed = Critic(WIDTH, Settings(discount=0.9, learning_rate=1e-3, updates=5), seed=9)
    resumed.restore(tmp_path)
    resumed.compute_values(later := small_mdp(), one_hot)
    trained(unbroken := small_mdp(), updates=10)
    assert noted(later, "q") == noted(unbroken, "q") and noted(later, "v") == noted(unbroken, "v")


def test_a_missing_checkpoint_and_a_loss_that_is_not_finite_stop_the_job(tmp_path):
    with pytest.raises(UserError, match=r"critic's checkpoint .* is missing"):
        Critic(WIDTH, Settings()).restore(tmp_path)
    with pytest.raises(NonFiniteError, match="the critic's loss"):
        trained([step(FIRST, QUIT, float("inf"))])
