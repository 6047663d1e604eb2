"""The jobs that lead up to round 0: the lab model, critiques and SFT."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cotrain.config.policy import LAB_MODEL, Critiques, Lora, Policy, Sft
from cotrain.core.roles import Prompt, Role
from cotrain.core.weights import adapter_settings
from cotrain.errors import UserError
from cotrain.methods.solving import JUDGE
from cotrain.pipeline.arm_roles import check_prompt, policy_key
from cotrain.pipeline.arms import ResolvedArm
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.locations import find_model
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import CritiquesSpec, DialogueSpec, PretrainSpec, SftSpec, tuned
from cotrain.tasks.formats import EVALUATOR, GENERATOR

_TAUGHT = {"generator": [GENERATOR], "evaluator": [EVALUATOR], "mix": [GENERATOR, EVALUATOR]}


@dataclass(frozen=True)
class StartPlanner:
    plan: Plan
    roots: Sequence[Path]
    data: Ref
    arm: ResolvedArm
    seed: int
    dialogue: DialogueSpec | None
    experience: Ref | None

    def start(self, name: str) -> WeightsRef:
        """A policy's weights at round 0."""
        sft = self.arm.policies[name].sft
        return self._after_sft(name, sft) if sft else self._base(name)

    def _key(self, name: str) -> str:
        return policy_key(f"arms.{self.arm.name}", name)

    def _base(self, name: str) -> WeightsRef:
        policy = self.arm.policies[name]
        assert policy.model is not None
        if policy.model == LAB_MODEL:
            spec = PretrainSpec(
                data=self.data,
                task=self.plan.task,
                settings=policy.lab,
                dialogue=self.dialogue and self.dialogue.as_demonstrated(),
                prompts=self._prompts(name, self.arm.roles if self.dialogue else ()),
                experience=self.experience,
            )
            label = f"lab model for {self.arm.method}" if self.dialogue else "lab model"
            return WeightsRef(base=self.plan.add(spec, label) / "policy")
        if policy.sft:
            lora = _sft_lora(policy, policy.sft)
        else:
            lora = policy.lora if self.arm.learns and not policy.frozen else None
        return self._outside(policy.model, policy.revision, lora, f"{self._key(name)}.model")

    def _outside(self, model: str, revision: str | None, lora: Lora | None, key: str) -> WeightsRef:
        folder = find_model(model, self.roots, key)
        if folder is None:
            return WeightsRef(base=Ref(kind="hub", name=model), revision=revision)
        adapter = adapter_settings(folder)
        if adapter is None:
            return WeightsRef(base=self.plan.add_model(folder))
        rank, alpha = adapter.get("r"), adapter.get("lora_alpha")
        if lora and (lora.rank, lora.alpha) != (rank, alpha):
            raise UserError(
                f"{key}: training goes on with the adapter in {model}, so set lora.rank to {rank} "
                f"and lora.alpha to {alpha}, or lora to null to merge it and tune all weights"
            )
        revision = revision or adapter.get("revision")
        base = self._outside(
            adapter["base_model_name_or_path"], revision, None, f"{key}: the adapter's base model"
        )
        return WeightsRef(
            base=base.base, revision=base.revision, adapter=self.plan.add_model(folder)
        )

    def _after_sft(self, name: str, sft: Sft) -> WeightsRef:
        start = self._base(name)
        lora = _sft_lora(self.arm.policies[name], sft)
        title, taught = self._lessons(name, sft)
        seed = self.seed if sft.per_seed else 0
        critiques = self._critiques(name, sft.critiques, seed) if EVALUATOR in taught else None
        # What has been resolved into other fields, or is not used, must not split the key.
        used = {"lora": lora, "per_seed": False, "critiques": Critiques()}
        spec = SftSpec(
            data=self.data,
            task=self.plan.task,
            settings=sft.model_copy(update=used | ({"epochs": 1.0} if sft.steps else {})),
            start=start,
            prompts=self._prompts(name, taught),
            critiques=critiques,
            seed=seed,
            dialogue=self.dialogue and self.dialogue.as_demonstrated(),
            experience=self.experience,
        )
        return tuned(start, lora, self.plan.add(spec, f"{title} SFT") / "policy")

    def _lessons(self, name: str, sft: Sft) -> tuple[str, list[str]]:
        """What to call a policy's SFT, and the roles that it teaches."""
        at, given = f"{self._key(name)}.sft", sft.model_fields_set
        if "trajectories" in given and not self.experience:
            raise UserError(f"{at}.trajectories: leave it out; only an environment has them")
        if "data" in given and (self.dialogue or self.experience):
            cause = "searching has dialogues" if self.dialogue else "agents have trajectories"
            raise UserError(f"{at}.data: leave it out; {cause}")
        if self.experience:
            own = [role for role, speaker in self.arm.roles.items() if speaker.policy == name]
            return " and ".join(own if len(self.arm.roles) > 1 else ["flat"]), own
        if self.dialogue:  # it teaches all of its roles, so that the arm's policies share one job
            return str(self.arm.method), list(self.arm.roles)
        return sft.data, _TAUGHT[sft.data]

    def _prompts(self, name: str, roles: Iterable[str]) -> dict[str, Prompt]:
        return {self.arm.agents.get(r, r): self._as_taught(name, r).prompt for r in roles}

    def _as_taught(self, name: str, role: str) -> Role:
        """Return a role as this policy's SFT shows it. Only a policy that judges needs its own."""
        arm = self.arm
        plays = {played for played, speaker in arm.roles.items() if speaker.policy == name}
        judges = EVALUATOR in plays or (JUDGE in plays and GENERATOR not in plays)
        if role == EVALUATOR and judges:
            return arm.known_roles[role]
        return (arm.known_roles | arm.common_roles)[role]

    def _critiques(self, name: str, settings: Critiques, seed: int) -> Ref:
        generator, evaluator = self.arm.roles[GENERATOR], self._as_taught(name, EVALUATOR).prompt
        sft = self.arm.policies[generator.policy].sft
        if settings.solver == "sft" and sft:
            solver = self._after_sft(generator.policy, sft.model_copy(update={"data": "generator"}))
        else:
            solver = self._base(generator.policy)
        teacher, local_teacher = settings.teacher, None
        if teacher:
            at = f"{self._key(name)}.sft.critiques.teacher"
            changes = {"prompt": teacher.prompt or evaluator.text}
            check_prompt(Prompt(changes["prompt"]), evaluator.text, f"{at}.prompt")
            if teacher.url is None:
                local_teacher = self._outside(teacher.model, None, None, f"{at}.model")
                changes["model"] = ""
            teacher = teacher.model_copy(update=changes)
        spec = CritiquesSpec(
            data=self.data,
            task=self.plan.task,
            settings=settings.model_copy(update={"solver": "sft", "teacher": teacher}),
            solver=solver,
            generator=replace(self._as_taught(name, GENERATOR), policy=GENERATOR),
            teacher=local_teacher,
            stepwise=not teacher and evaluator.stepwise,
            seed=seed,
        )
        return self.plan.add(spec, "critiques")


def _sft_lora(policy: Policy, sft: Sft) -> Lora | None:
    return policy.lora if sft.lora == "policy" else sft.lora
