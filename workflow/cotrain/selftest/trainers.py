"""Time one trainer's steps. `timing.time_trainer` runs this module."""

import json
import resource
import sys
import tempfile
import time
from typing import Any

import torch

from cotrain.engines.devices import choose_cpu_precision, on_gpu, uses_bf16, working_dtype
from cotrain.selftest.timing import LEARNING_RATE, LORA_ALPHA, LORA_RANK, SAMPLES, Order, reward
from cotrain.training.playing import Game

Step = dict[str, float]  # seconds, sampling_seconds, generated_tokens


def clock() -> float:
    if on_gpu():
        torch.cuda.synchronize()
    return time.perf_counter()


def cotrain_steps(order: Order) -> list[Step]:
    from cotrain.config.policy import Lora, Optimizer
    from cotrain.config.training import Compute, Loss, Train
    from cotrain.core.credit import outcome_advantages
    from cotrain.core.problem import Problem
    from cotrain.core.roles import Prompt, Role
    from cotrain.core.schedule import Schedule
    from cotrain.core.weights import Weights
    from cotrain.engines.learning.learner import Learner
    from cotrain.engines.models import ModelLoader
    from cotrain.engines.sampling.hosts import PolicyHandle
    from cotrain.engines.sampling.pool import sampling_pool
    from cotrain.methods.base import Method
    from cotrain.tasks.answers.math import MathTask
    from cotrain.training.step import Training

    rows = order.rows

    class Grpo(Method):
        roles = ("generator",)

        async def play(self, episode: Any, step: Any) -> None:
            has_signal = rows[int(episode.problem.id)]["has_signal"]
            for turn in await episode.ask("generator", SAMPLES):
                turn.rewards = {"outcome": reward(list(turn.completion.token_ids), has_signal)}

        def credit(self, turns: Any, step: Any) -> Any:
            return outcome_advantages(turns, key=lambda turn: turn.problem_id)

    weights, lora = Weights(order.model), Lora(rank=LORA_RANK, alpha=LORA_ALPHA)
    train = Train(samples=SAMPLES, loss=Loss(kl=0))
    compute = Compute(sampler="transformers", **order.settings)
    policy = ModelLoader().trainable(weights, lora, seed=0)
    learner = Learner(policy, None, Optimizer(learning_rate=LEARNING_RATE), train, compute)
    role = Role(Prompt("{question}", chat=True), "</answer>", "shared", order.max_new_tokens)
    problems = [Problem(str(number), row["text"], "") for number, row in enumerate(rows)]
    schedule = Schedule(train, ["generator"], seed=0)
    size, steps = order.problems_per_step, []
    with sampling_pool({"shared": PolicyHandle(weights, lora, learner)}, compute) as pool:
        method = Grpo(MathTask(), SAMPLES, None)
        training = Training(Game(method, {"generator": role}, Train()), {"shared": learner}, pool)
        for number in range(len(rows) // size):
            step = schedule.step(number + 1)
            started = clock()
            played = training.play(step, problems[number * size : (number + 1) * size])
            sampled = clock()
            training.learn(step, played)
            steps.append(
                {
                    "seconds": clock() - started,
                    "sampling_seconds": sampled - started,
                    "generated_tokens": sum(len(t.completion.token_ids) for t in played.turns),
                    "flop": _necessary_flop(policy.model, played.advantages),
                }
            )
    return steps


def _necessary_flop(model: Any, advantages: Any) -> float:
    """Count the products with weights: each prompt once, and no update without a signal."""
    matrices = [p for name, p in model.named_parameters() if p.ndim == 2 and ".layers." in name]
    frozen, adapter = (sum(p.numel() for p in matrices if p.requires_grad == t) for t in (0, 1))
    head = model.get_output_embeddings().weight.numel()

    def flop(turns: list[Any], per_token: int, per_output: int) -> int:
        outputs = sum(len(turn.completion.token_ids) for turn in turns)
        prompt_tokens = sum(map(len, {turn.completion.prompt_ids for turn in turns}))
        return (prompt_tokens + outputs) * per_token + outputs * per_output

    trained = [turn for turn, values in advantages.items() if any(values)]
    sampling = flop(list(advantages), 2 * frozen, 2 * head)
    return sampling + flop(trained, 4 * frozen + 6 * adapter, 4 * head)


def trl_steps(order: Order) -> list[Step]:
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    from cotrain.engines.renamed import current_name

    steps: list[Step] = []

    def rewards(completion_ids: list[list[int]], has_signal: list[bool], **_: Any) -> list[float]:
        steps[-1]["sampling_seconds"] = clock() - steps[-1]["started"]
        steps[-1]["generated_tokens"] = sum(map(len, completion_ids))
        return list(map(reward, completion_ids, has_signal))

    class Stopwatch(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            steps.append({"started": clock()})

        def on_step_end(self, *_: Any, **__: Any) -> None:
            steps[-1]["seconds"] = clock() - steps[-1].pop("started")

    rows, settings = order.rows, dict(order.settings)
    micro_batch = settings.pop("micro_batch")
    recompute = current_name(GRPOConfig, "activation_checkpointing", "gradient_checkpointing")
    settings[recompute] = settings.pop("recompute", False)
    chats = [row | {"prompt": [{"role": "user", "content": row["text"]}]} for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        arguments = GRPOConfig(
            output_dir=folder,
            model_init_kwargs={"dtype": working_dtype()},
            max_steps=len(rows) // order.problems_per_step,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=order.problems_per_step * SAMPLES // micro_batch,
            num_generations=SAMPLES,
            max_completion_length=order.max_new_tokens,
            shuffle_dataset=False,
            loss_type="grpo",
            beta=0,
            learning_rate=LEARNING_RATE,
            lr_scheduler_type="constant",
            bf16=uses_bf16(),
            use_cpu=not on_gpu(),
            save_strategy="no",
            disable_tqdm=True,
            report_to="none",
            **settings,
        )
        lora = LoraConfig(
            task_type="CAUSAL_LM", r=LORA_RANK, lora_alpha=LORA_ALPHA, target_modules="all-linear"
        )
        dataset = Dataset.from_list(chats)
        GRPOTrainer(
            order.model, rewards, arguments, dataset, peft_config=lora, callbacks=[Stopwatch()]
        ).train()
    return steps


def peak_bytes() -> int:
    if on_gpu():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    order = Order(**json.load(sys.stdin))
    choose_cpu_precision(order.cpu_bf16)
    steps = {"cotrain": cotrain_steps, "trl": trl_steps}[order.trainer](order)
    print(json.dumps({"steps": steps, "peak_bytes": peak_bytes()}))


if __name__ == "__main__":
    main()
