"""TRL samples and scores a batch; our credit and learner must give its loss and gradient."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import yaml
from datasets import Dataset
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer

from cotrain.config.policy import Optimizer
from cotrain.config.training import Compute, Train
from cotrain.core.batches import Gradient
from cotrain.core.credit import outcome_advantages
from cotrain.core.play import FORCE
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.schedule import Step
from cotrain.core.weights import Weights
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader
from cotrain.methods.dpo import Dpo
from cotrain.tasks.open_ended import OpenTask
from cotrain.training.playing import Game
from cotrain.training.step import Training
from manual import code_blocks
from scripted import turn

CLOSE = {"atol": 2e-6, "rtol": 1e-4}
PROMPTS = ["a: 1 + 2 b: - 4 <think>", "a: 3 - 3 <think>"]


def reward(completion_ids, **_):
    return [float(sum(ids) % 7) for ids in completion_ids]


def moved_off_its_start(model):
    torch.manual_seed(1)
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)


def trl_batch(model_folder, tmp_path, function=reward, **settings):
    """Returns TRL's trainer, off its reference, a batch that it has sampled, and that as turns."""
    arguments = GRPOConfig(
        output_dir=str(tmp_path),
        per_device_train_batch_size=12,
        num_generations=6,
        max_completion_length=17,
        temperature=1.3,
        beta=0.1,
        bf16=False,
        use_cpu=True,
        report_to="none",
        **settings,
    )
    dataset = Dataset.from_dict({"prompt": PROMPTS})
    trainer = GRPOTrainer(str(model_folder), function, arguments, dataset)
    moved_off_its_start(trainer.model)
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    batch = trainer._generate_and_score_completions([row for row in dataset for _ in range(6)])
    turns = []
    for prompt, completion in zip(batch["prompt_ids"], batch["completion_ids"], strict=True):
        prompt, ids = [t for t in prompt.tolist() if t != 0], completion.tolist()
        ids = ids[: ids.index(1) + 1] if 1 in ids else ids
        finish, (value,) = "stop" if ids[-1] in (0, 1) else "length", function([ids])
        turns.append(own := turn(ids, prompt=prompt, reward=value or 0, finish=finish))
        own.request, own.unscored = replace(own.request, max_new_tokens=17), value is None
        own.rewards = {} if own.unscored else own.rewards
    assert len({len(t.completion.token_ids) for t in turns}) > 1
    assert {t.truncated for t in turns} == {True, False}
    return trainer, batch, turns


def our_learner(model_folder, loss, **train):
    loader, start = ModelLoader(), Weights(str(model_folder))
    policy = loader.trainable(start, None, 0)
    moved_off_its_start(policy.model)
    settings = Train(temperature=1.3, loss={"kl": 0.1, "importance_cap": None, **loss}, **train)
    compute = Compute(micro_batch_tokens=60)
    return Learner(policy, loader.frozen(start), Optimizer(), settings, compute)


def by_prompt(turn):
    return tuple(turn.completion.prompt_ids)


def gradients(parameters):
    return {name: parameter.grad.clone() for name, parameter in parameters}


def partly(completion_ids, **_):
    return [None if value < 2 else value for value in reward(completion_ids)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"loss_type": "grpo"}),
        ({}, {"loss_type": "grpo", "function": partly}),
        ({"average": "token"}, {"loss_type": "bnpo"}),
        ({"unbiased_kl": False}, {"loss_type": "grpo", "use_bias_correction_kl": False}),
        (
            {"average": "token", "mask_truncated": True},
            {"loss_type": "bnpo", "mask_truncated_completions": True},
        ),
    ],
)
def test_loss_and_gradient_equal_grpo_trainers(model_folder, tmp_path, ours, theirs):
    trainer, batch, turns = trl_batch(model_folder, tmp_path, **theirs)
    expected = trainer.compute_loss(trainer.model, batch)
    expected.backward()
    assert any(own.unscored for own in turns) == ("function" in theirs)

    learner = our_learner(model_folder, ours)
    statistics = learner.backward(outcome_advantages(turns, by_prompt))

    assert statistics["kl"] > 1e-3
    assert statistics["loss"] == pytest.approx(expected.item(), abs=1e-6)
    found = gradients(learner.policy.trainable().items())
    torch.testing.assert_close(found, gradients(trainer.model.named_parameters()), **CLOSE)


@pytest.mark.parametrize(
    ("name", "theirs"),
    {
        "dapo": {"loss_type": "dapo", "epsilon_high": 0.28},
        "dr-grpo": {"loss_type": "dr_grpo", "scale_rewards": "none"},
        "gspo": {
            "loss_type": "grpo",
            "importance_sampling_level": "sequence",
            "epsilon": 3e-4,
            "epsilon_high": 4e-4,
        },
        "cispo": {"loss_type": "cispo", "epsilon_high": 1.28},
    }.items(),
)
def test_a_baselines_second_update_has_trls_loss_and_gradient(model_folder, tmp_path, name, theirs):
    """In place of its first update, each side moves its weights alike, so that clipping acts."""
    arm = yaml.safe_load(code_blocks("baselines.md", "yaml")[0])["arms"][name]
    trainer, batch, turns = trl_batch(model_folder, tmp_path, num_iterations=2, **theirs)
    moved_off_its_start(trainer.model)
    expected = trainer.compute_loss(trainer.model, batch)
    expected.backward()

    # The same turns twice, as two minibatches.
    estimator = arm.get("options", {}).get("estimator", "grpo")
    halves = [outcome_advantages(map(replace, turns), by_prompt, estimator) for _ in range(2)]
    learner = our_learner(model_folder, arm["train"]["loss"] | {"kl": 0.1}, minibatches=2)
    found, losses, accumulate = [], [], learner._accumulate

    def step(rate):
        found.append(gradients(learner.policy.trainable().items()))
        learner.policy.model.zero_grad()
        moved_off_its_start(learner.policy.model)
        return 0

    learner._backend.step = step
    learner._accumulate = lambda parts: losses.append(accumulate(parts)) or losses[-1]
    summary = learner.learn({"": halves[0] | halves[1]})[""]

    first, second = (own[""] for own in losses)
    assert (first["clipped"], summary["updates"], learner.version) == (0, 2, 1)
    assert 0.02 < second["clipped"] < 0.98
    assert second["loss"] == pytest.approx(expected.item(), abs=1e-5)
    torch.testing.assert_close(found[1], gradients(trainer.model.named_parameters()), **CLOSE)


PAIRS = [
    {"prompt": "a: 1 + 2", "chosen": " a: 1 + 2 = 3", "rejected": " a: 1 + 2 = 4 b: 4"},
    {"prompt": "a: 3 - 3 b: + 1", "chosen": " 1", "rejected": " a: 3 - 3 = 1"},
]


@pytest.mark.parametrize("p", [1, 0.7])
def test_dpos_loss_and_gradient_equal_dpo_trainers(model_folder, tmp_path, p):
    """A soft label's loss is that of the pair and of its reverse, weighted."""
    swapped = [row | {"chosen": row["rejected"], "rejected": row["chosen"]} for row in PAIRS]
    arguments = DPOConfig(str(tmp_path), beta=3, bf16=False, use_cpu=True, report_to="none")
    dataset = Dataset.from_list(PAIRS + swapped)
    trainer = DPOTrainer(str(model_folder), args=arguments, train_dataset=dataset)
    moved_off_its_start(trainer.model)
    for model in (trainer.model, trainer.ref_model):  # so that the oracle adds no rounding
        model.double()
    rows = list(trainer.train_dataset)
    given, reverse = (
        trainer.compute_loss(trainer.model, trainer.data_collator(part))
        for part in (rows[:2], rows[2:])
    )
    (expected := p * given + (1 - p) * reverse).backward()

    learner, train = our_learner(model_folder, {}), Train()
    force = {FORCE: lambda batch: [learner.policy.renderer.force(*own) for own in batch]}
    roles = {"generator": Role(Prompt("{question}"), "", "p", 9)}
    game = Game(Dpo.of(OpenTask(), train, {"beta": 3}), roles, train, force)
    training = Training(game, {"p": learner}, SimpleNamespace(lead=lambda work: work({})))
    problems = [
        Problem(str(n), row["prompt"], chosen=row["chosen"], rejected=row["rejected"], soft_label=p)
        for n, row in enumerate(PAIRS)
    ]
    played = training.play(Step(1, ["generator"], {}, 0), problems)
    learner.backward(Gradient(played.gradient))

    assert abs(expected.item() - math.log(2)) > 0.01
    assert played.turns[0].notes["logistic_loss"] == pytest.approx(expected.item(), abs=1e-5)
    found = gradients(learner.policy.trainable().items())
    wanted = gradients(trainer.model.float().named_parameters())
    # The two responses' gradients mostly cancel, so rounding goes by a matrix's largest entry.
    units = {name: gradient.abs().max() for name, gradient in wanted.items()}
    found, wanted = ({name: own[name] / units[name] for name in own} for own in (found, wanted))
    torch.testing.assert_close(found, wanted, atol=2e-5, rtol=1e-4)
