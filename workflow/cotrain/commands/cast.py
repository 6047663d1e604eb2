"""Who speaks in `cotrain generate`: a round of a study, or any model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cotrain.commands.stored import stored_plan
from cotrain.config.study import SHARED_POLICY
from cotrain.config.study import Role as RoleSettings
from cotrain.config.training import Compute
from cotrain.core.roles import Prompt, Role
from cotrain.core.weights import Weights, adapter_settings
from cotrain.errors import UserError
from cotrain.pipeline.history import started_plans
from cotrain.pipeline.locations import find_model
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.study_files import open_study
from cotrain.tasks import Task
from cotrain.tasks.formats import CLOSING, OPENING
from cotrain.tasks.math import MathTask


@dataclass(frozen=True)
class Cast:
    task: Task
    roles: dict[str, Role]
    weights: dict[str, Weights]  # by policy
    seed: int
    temperature: float = 1
    compute: Compute = field(default_factory=Compute)

    def limited(self, max_new_tokens: int | None) -> "Cast":
        if max_new_tokens is None:
            return self
        roles = {name: replace(r, max_new_tokens=max_new_tokens) for name, r in self.roles.items()}
        return replace(self, roles=roles)


def cast_of_model(model: str, chat: bool, seed: int) -> Cast:
    folder = find_model(model, [Path.cwd()], "--model")
    if folder and (adapter := adapter_settings(folder)):
        weights = Weights(adapter["base_model_name_or_path"], str(folder), adapter.get("revision"))
    else:
        weights = Weights(str(folder or model))
    task, limit = MathTask(), RoleSettings().max_new_tokens
    roles = {
        name: Role(Prompt(template, OPENING[name], chat), CLOSING[name], SHARED_POLICY, limit)
        for name, template in task.prompts().items()
    }
    return Cast(task, roles, {SHARED_POLICY: weights}, seed)


def cast_of_study(file: Path | None, overrides: Sequence[str], selection: Selection) -> Cast:
    study, files = open_study(file, overrides)
    if overrides or not started_plans(Path(study.results_dir).expanduser() / study.study):
        plan = make_plan(study, files)
    else:
        plan = stored_plan(str(files[0]), [], selection)
    if plan.task.searches:
        raise UserError(
            "this study's roles search; add the file to its evaluation.datasets instead"
        )
    if plan.task.acts:
        raise UserError("this study's roles act in an environment, and answer no questions")
    if not plan.task.single_turn().has_answers:
        raise UserError("this study's roles write code; add the file to its evaluation.datasets")
    snapshot = selection.trained(plan)
    weights = {name: plan.weights(ref) for name, ref in snapshot.policies.items()}
    settings = study.evaluation
    cast = Cast(
        plan.task.single_turn(),
        snapshot.roles,
        weights,
        snapshot.seed,
        settings.temperature,
        study.compute,
    )
    return cast.limited(settings.max_new_tokens)
