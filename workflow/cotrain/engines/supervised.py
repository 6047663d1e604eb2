"""Supervised tuning on TRL's trainer, with loss on the target alone, resumable bit for bit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from cotrain.config.training import Compute
from cotrain.core.progress import Progress
from cotrain.core.roles import Prompt
from cotrain.core.seeds import rng
from cotrain.core.turns import Completion
from cotrain.engines.models import LoadedPolicy, uses_bf16
from cotrain.engines.renamed import current_name
from cotrain.errors import NonFiniteError, UserError
from cotrain.store.atomic import read_json, remove, sync, write_json

NO_LOSS = -100
_RECOMPUTE = current_name(SFTConfig, "activation_checkpointing", "gradient_checkpointing")


class Checkpointing(Protocol):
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


def encode_example(policy: LoadedPolicy, prompt: Prompt, target: str) -> Completion:
    """The prompt is encoded alone, so that its tokens are the ones that sampling will see."""
    end = policy.tokenizer.eos_token_id
    if end is None:
        raise UserError(f"the tokenizer of {policy.tokenizer.name_or_path} has no end token")
    ids = policy.tokenizer.encode(target.removeprefix(prompt.opening), add_special_tokens=False)
    return Completion(target, "stop", policy.encode(prompt), [*ids, end])


def fine_tune(
    policy: LoadedPolicy,
    examples: Sequence[Completion],
    recipe: Recipe,
    compute: Compute,
    folder: Path,
    checkpointing: Checkpointing,
    good_enough: Callable[[int], bool] = lambda step: False,
) -> list[dict[str, float]]:
    """Tune in place, going on from a checkpoint in `folder`. Returns each step's loss."""
    micro_batch = max(
        size for size in range(1, compute.micro_batch + 1) if recipe.batch_size % size == 0
    )
    arguments = SFTConfig(
        output_dir=str(folder),
        max_steps=recipe.steps,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=recipe.batch_size // micro_batch,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type=recipe.schedule,
        warmup_steps=recipe.warmup_steps,
        seed=recipe.seed % 2**32,
        train_sampling_strategy="sequential",
        dataset_kwargs={"skip_prepare_dataset": True},
        max_length=None,
        bf16=uses_bf16(),
        use_cpu=not torch.cuda.is_available(),
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
        **{_RECOMPUTE: compute.gradient_checkpointing},
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # more would silently multiply the batch size
    supervisor = _Supervisor(folder, checkpointing, good_enough)
    trainer = SFTTrainer(
        model=policy.model,
        args=arguments,
        train_dataset=_in_training_order(examples, recipe),
        processing_class=policy.tokenizer,
        callbacks=[supervisor],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train(resume_from_checkpoint=supervisor.last_checkpoint())
    policy.model.eval()
    logged = (entry for entry in trainer.state.log_history if "loss" in entry)
    return [{"step": entry["step"], "loss": entry["loss"]} for entry in logged]


def _in_training_order(examples: Sequence[Completion], recipe: Recipe) -> Dataset:
    """All epochs laid out as one, so that resuming cannot replay an earlier shuffle."""
    wanted, count = recipe.steps * recipe.batch_size, len(examples)
    order: list[int] = []
    while len(order) < wanted:
        order += rng(recipe.seed, "example order", len(order)).sample(range(count), count)
    columns = {
        "input_ids": [[*e.prompt_ids, *e.token_ids] for e in examples],
        "labels": [[NO_LOSS] * len(e.prompt_ids) + list(e.token_ids) for e in examples],
    }
    return Dataset.from_dict(columns).select(order[:wanted])


class _Supervisor(TrainerCallback):
    """Shows progress, stops on a non-finite gradient, and trusts only whole checkpoints."""

    def __init__(
        self, folder: Path, checkpointing: Checkpointing, good_enough: Callable[[int], bool]
    ) -> None:
        self._folder = folder
        self._pointer = folder / "latest.json"
        self._checkpointing = checkpointing
        self._good_enough = good_enough

    def last_checkpoint(self) -> str | None:
        return str(self._folder / read_json(self._pointer)) if self._pointer.exists() else None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress = Progress("step", state.max_steps, state.global_step)

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        gradients = [p.grad for p in parts["model"].parameters() if p.grad is not None]
        if not torch.nn.utils.get_total_norm(gradients).isfinite():
            raise NonFiniteError(f"the gradient at step {state.global_step + 1}")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step = state.global_step
        control.should_training_stop = step >= state.max_steps or self._good_enough(step)
        control.should_save = (
            not control.should_training_stop and self._checkpointing.checkpoint_due()
        )

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs:
            self._progress.update(state.global_step, f"loss {logs['loss']:.3f}")

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        saved = self._folder / f"checkpoint-{state.global_step}"
        sync(saved)
        write_json(self._pointer, saved.name)
        self._checkpointing.checkpoint_saved(state.global_step)
        for older in set(self._folder.glob("checkpoint-*")) - {saved}:
            remove(older)
