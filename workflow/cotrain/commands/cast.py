"""Who speaks in `cotrain generate`: a round of a study, or any model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cotrain.commands.stored import has_chats, stored_plan
from cotrain.config.study import SHARED_POLICY
from cotrain.config.study import Role as RoleSettings
from cotrain.core.roles import Prompt, Role
from cotrain.core.tags import CLOSING, OPENING
from cotrain.core.weights import Weights, adapter_settings
from cotrain.errors import UserError
from cotrain.methods.base import Method
from cotrain.pipeline.history import started_plans
from cotrain.pipeline.locations import find_model
from cotrain.pipeline.plan import Plan, plan_without_study
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.specs import GenerateSpec, Toolbox, responder
from cotrain.pipeline.study_files import Named, open_study
from cotrain.tasks.answers.math import MathTask


@dataclass(frozen=True)
class Cast:
    method: Method
    roles: dict[str, Role]
    weights: dict[str, Weights]  # by policy
    seed: int
    temperature: float = 1
    plan: Plan = field(default_factory=plan_without_study)
    toolbox: Toolbox | None = None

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
    return Cast(responder(None, task), roles, {SHARED_POLICY: weights}, seed)


def cast_of_study(name: Named, overrides: Sequence[str], selection: Selection) -> Cast:
    study, files = open_study(name, overrides)
    if overrides or not started_plans(Path(study.results_dir).expanduser() / study.study):
        plan = make_plan(study, files)
    else:
        plan = stored_plan(files, [], selection)
    if "environment" in plan.task.build().needs:
        raise UserError("this study's roles act in an environment, and answer no questions")
    snapshot = selection.trained(plan)
    weights = {name: plan.weights(ref) for name, ref in snapshot.policies.items()}
    settings = study.evaluation
    spec = GenerateSpec.model_validate(
        plan.jobs[next(iter(snapshot.generations.values())).name].settings
    )
    if not spec.responds:
        raise UserError(f"the arm {snapshot.arm} has only a judge, which answers no questions")
    spec.check_ready()
    plan = plan.model_copy(update={"compute": study.compute})
    cuts = settings.model_dump(include={"top_p", "top_k"}, exclude_none=True)
    roles = {name: replace(role, **cuts) for name, role in snapshot.roles.items()}
    if has_chats(plan):  # so that plain questions go through the template that it was trained with
        roles = {name: replace(r, prompt=r.prompt.for_chat(True)) for name, r in roles.items()}
    sampling = snapshot.seed, settings.temperature
    cast = Cast(spec.build(), roles, weights, *sampling, plan, spec.toolbox)
    return cast.limited(settings.max_new_tokens)
