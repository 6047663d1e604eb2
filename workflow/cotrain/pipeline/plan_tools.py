"""What each arm's dialogues can call."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cotrain.config.data import FACTS
from cotrain.config.retrieval import Retrieval
from cotrain.config.study import Study
from cotrain.errors import UserError, suggest
from cotrain.pipeline.arms import ResolvedArm
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.locations import find_definition
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.plan_retrieval import plan_search
from cotrain.pipeline.specs import PYTHON_TOOL, DialogueSpec, Toolbox, UserTool


def plan_dialogues(
    plan: Plan, study: Study, arms: Sequence[ResolvedArm], data: Ref, roots: Sequence[Path]
) -> dict[str, DialogueSpec]:
    """By arm, and empty unless the task is question answering."""
    if not plan.task.searches:
        if study.tools:
            raise UserError("tools: only the methods that search call tools; see `retrieval`")
        return {}
    generated = data / "corpus.jsonl" if study.data.source == FACTS else None
    search = plan_search(plan, study.retrieval or Retrieval(), roots, generated)
    tools = {name: _tool(plan, name, place, roots) for name, place in study.tools.items()}
    return {
        arm.name: DialogueSpec(
            method=str(arm.method),
            rules=arm.rules,
            toolbox=Toolbox(
                search=search,
                user_tools=_chosen(arm, tools),
                sandbox=study.sandbox if PYTHON_TOOL in {*arm.tools} - tools.keys() else None,
            ),
        )
        for arm in arms
    }


def _chosen(arm: ResolvedArm, tools: Mapping[str, UserTool]) -> dict[str, UserTool]:
    for name in arm.tools:
        if name not in (*tools, PYTHON_TOOL):
            hint = suggest(name, tools) if tools else "add it there as FILE.py:FUNCTION"
            raise UserError(f"arms.{arm.name}.options.tools: '{name}' is not under `tools`; {hint}")
    return {name: tools[name] for name in arm.tools if name in tools}


def _tool(plan: Plan, name: str, place: str, roots: Sequence[Path]) -> UserTool:
    path, function = find_definition(place, "function", roots, f"tools.{name}")
    return UserTool(file=plan.add_copy(path), function=function)
