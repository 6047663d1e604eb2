"""Supervised tuning on TRL's trainer, with loss on the target alone, resumable bit for bit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback, get_scheduler
from trl import SFTConfig, SFTTrainer

from cotrain.config.training import Compute
from cotrain.core.examples import NO_LOSS, Example
from cotrain.core.seeds import derive_seed, rng
from cotrain.engines.devices import on_gpu, uses_bf16
from cotrain.engines.learning.backends import counted_ranks
from cotrain.engines.learning.state import TrainingState
from cotrain.engines.learning.zero import (
    ShardedState,
    checked_norm,
    exact_weights,
    place,
    start_deepspeed,
    zero_config,
)
from cotrain.engines.models import LoadedPolicy
from cotrain.engines.renamed import current_name
from cotrain.errors import NonFiniteError, UserError
from cotrain.process_group import ProcessGroup
from cotrain.progress import Progress
from cotrain.store.checkpoints import last_good_checkpoint, new_checkpoint, read_position

_RECOMPUTE = current_name(SFTConfig, "activation_checkpointing", "gradient_checkpointing")


class _OneGpuConfig(SFTConfig):
    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)  # more would silently multiply the batch size


class Job(Protocol):
    compute: Compute
    world: ProcessGroup

    def checkpoint_due(self) -> bool: ...

    def checkpoint_saved(self, position: int) -> None: ...


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float
    warmup_steps: int
    schedule: str  # as transformers names it
    seed: int


def fine_tune(
    policy: LoadedPolicy,
    examples: Sequence[Example],
    recipe: Recipe,
    job: Job,
    folder: Path,
    good_enough: Callable[[int], bool] = lambda step: False,
) -> tuple[TrainingState, list[dict[str, float]]]:
    """Tune in place, going on from a checkpoint in `folder`. Also returns each step's loss.

    The trainer's own checkpoints would tie a run to its number of GPUs. So it is only ever given
    the steps that are left, and the state is put in place as it begins.
    """
    _prepare_head(policy.model.get_output_embeddings())
    compute, world = job.compute, job.world
    supervisor = _Supervisor(policy, recipe, job, folder, good_enough)
    done = len(supervisor.losses)
    rows = math.ceil(recipe.batch_size / world.size)  # of each rank
    micro_batch = max(size for size in range(1, compute.micro_batch + 1) if rows % size == 0)
    world.wait()  # for the slowest to have loaded
    sharded = compute.sharding != "none"
    if sharded:
        start_deepspeed()
    arguments = _OneGpuConfig(
        output_dir=str(folder),
        max_steps=recipe.steps - done,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=rows // micro_batch,
        optim="adamw_torch_fused",
        lr_scheduler_type="constant",  # the supervisor sets each step's rate
        train_sampling_strategy="sequential",
        dataset_kwargs={"skip_prepare_dataset": True},
        max_length=None,
        bf16=uses_bf16(),
        use_cpu=not on_gpu() and not sharded,
        accelerator_config={"use_configured_state": sharded},
        deepspeed=_trainers_zero_config(compute) if sharded else None,
        dataloader_pin_memory=on_gpu(),
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
        **{_RECOMPUTE: compute.recomputes(policy.model.num_parameters())},
    )
    if sharded:
        place(policy.model, compute)
    trainer = supervisor.trainer = SFTTrainer(
        model=policy.model,
        args=arguments,
        train_dataset=_in_training_order(examples, recipe, done, rows * world.size),
        processing_class=policy.tokenizer,
        callbacks=[supervisor],
    )
    counted_ranks(trainer.accelerator)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    policy.model.eval()
    steps = [{"step": step, "loss": loss} for step, loss in enumerate(supervisor.losses, 1)]
    return supervisor.state, steps


def _prepare_head(head: Any) -> None:
    """TRL never calls the output layer, but computes with its `weight` and `bias`."""
    if hasattr(head, "lora_A"):
        raise UserError(
            "sft: TRL cannot train LoRA on the output layer; "
            "leave that layer out of lora.targets, or set sft.lora to null"
        )
    if hasattr(head, "token_adapter"):  # peft's wrapper for trainable tokens offers only `weight`
        vars(head)["bias"] = head.token_adapter.get_base_layer().bias


def _rate_factor(recipe: Recipe) -> Callable[[int], float]:
    """Return the function from the steps taken so far to a fraction of the peak rate."""
    unused = torch.optim.SGD([torch.empty(0)])
    return get_scheduler(recipe.schedule, unused, recipe.warmup_steps, recipe.steps).lr_lambdas[0]


def _trainers_zero_config(compute: Compute) -> dict[str, Any]:
    batches = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps")
    return zero_config(compute) | dict.fromkeys((*batches, "gradient_clipping"), "auto")


def _in_training_order(
    examples: Sequence[Example], recipe: Recipe, done: int, rows_per_step: int
) -> Dataset:
    """Lay all epochs out as one, so that resuming cannot replay an earlier shuffle.

    Each batch is sorted by length, so that its micro-batches need little padding. Rows without loss
    fill it up to a size that the ranks divide.
    """
    size, count = recipe.batch_size, len(examples)
    order: list[int] = []
    while len(order) < recipe.steps * size:
        order += rng(recipe.seed, "example order", len(order)).sample(range(count), count)
    fillers = [count] * (rows_per_step - size)
    batches = (
        sorted(order[step * size : (step + 1) * size], key=lambda row: -len(examples[row].ids))
        for step in range(done, recipe.steps)
    )
    columns = {
        "input_ids": [example.ids for example in examples] + [[0, 0]],
        "labels": [example.labels for example in examples] + [[NO_LOSS] * 2],
    }
    return Dataset.from_dict(columns).select([row for batch in batches for row in batch + fillers])


class _Supervisor(TrainerCallback):
    """Keeps the schedule, the checkpoints and the progress, and stops on a non-finite gradient."""

    trainer: Any
    state: TrainingState

    def __init__(
        self,
        policy: LoadedPolicy,
        recipe: Recipe,
        job: Job,
        folder: Path,
        good_enough: Callable[[int], bool],
    ) -> None:
        self._recipe, self._job, self._folder, self._good_enough = recipe, job, folder, good_enough
        self._parameters = policy.trainable()
        self._exact = exact_weights(self._parameters)
        self._rate_factor = _rate_factor(recipe)
        self._checkpoint = last_good_checkpoint(folder, job.world)
        self.losses = read_position(self._checkpoint)["losses"] if self._checkpoint else []

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        if engine := self.trainer.deepspeed:
            self.state = ShardedState(self._parameters, engine, self._exact)
        else:
            self.state = TrainingState(self._parameters, self.trainer.optimizer)
        self._exact = {}
        if self._checkpoint:
            self.state.restore(self._checkpoint, len(self.losses), with_weights=True)
        self._progress = Progress("step", self._recipe.steps, len(self.losses))

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        done, rank = len(self.losses), self._job.world.rank
        for group in self.trainer.optimizer.param_groups:
            group["lr"] = self._recipe.learning_rate * self._rate_factor(done)
        torch.manual_seed(derive_seed(self._recipe.seed, "dropout", done, rank))

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        """Record a step. The trainer logs once after each, and once more at the end."""
        if "loss" not in logs:
            return
        self.losses.append(logs["loss"])
        step, job = len(self.losses), self._job
        if self.trainer.deepspeed:
            checked_norm(self.trainer.deepspeed)
        elif not math.isfinite(logs["grad_norm"]):
            raise NonFiniteError(f"the gradient at step {step}")
        self._progress.update(step, f"loss {logs['loss']:.3f}")
        control.should_training_stop = step >= self._recipe.steps or self._good_enough(step)
        if not control.should_training_stop and job.checkpoint_due():
            with new_checkpoint(self._folder, step, {"losses": self.losses}, job.world) as scratch:
                self.state.save(scratch, step, with_weights=True)
            job.checkpoint_saved(step)
