"""Write one role's model as a folder of its own, with any adapter merged in."""

import os
from pathlib import Path

from cotrain.commands.stored import has_chats
from cotrain.core.roles import Role
from cotrain.errors import UserError, suggest
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.specs import RoundSpec
from cotrain.runtime.runner import quieten_libraries
from cotrain.store.atomic import atomic
from cotrain.store.formats import write_versioned

DESCRIPTION = "cotrain.json"


def export(plan: Plan, selection: Selection, role: str | None, output: Path, dtype: str) -> None:
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise UserError(f"{output} is there already; name a new folder")
    snapshot = selection.trained(plan)
    roles = _roles(plan, snapshot)
    role = role or next(iter(roles))
    if role not in roles:
        raise UserError(f"--role: {snapshot.arm} has no '{role}'; {suggest(role, roles)}")
    speaker = roles[role]
    weights = plan.weights(snapshot.policies[speaker.policy])
    if weights.remote:
        raise UserError(f"--role: '{role}' runs on an endpoint, and has no weights to export")
    description = {
        "study": plan.study,
        **snapshot.model_dump(include={"arm", "seed", "round"}),
        "role": role,
        "prompt": speaker.prompt.text,
        "chat": speaker.prompt.for_chat(has_chats(plan)).chat,
        "system": speaker.prompt.system,
        "template_options": speaker.prompt.template_options,
        "opening": speaker.prompt.opening,
        "stop": speaker.stop,
    }
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a login node's GPU is not ours to fill
    quieten_libraries()
    import torch

    from cotrain.engines.models import ModelLoader

    policy = ModelLoader().trainable(weights, None, seed=0)
    policy.model.to(getattr(torch, dtype))
    with atomic(output.absolute()) as scratch:
        policy.save(scratch)
        write_versioned(scratch / DESCRIPTION, "export", description)
    print(f"wrote {output}: {role} of {snapshot.arm}, seed {snapshot.seed}, round {snapshot.round}")


def _roles(plan: Plan, snapshot: Snapshot) -> dict[str, Role]:
    """Return the arm's roles, also those that play in training alone."""
    rounds = (s.training for s in plan.snapshots if s.arm == snapshot.arm and s.training)
    if first := next(rounds, None):
        return snapshot.roles | RoundSpec.model_validate(plan.jobs[first.name].settings).roles
    return snapshot.roles
