"""The jobs that lead up to round 0: the lab model, critiques, SFT and a method's stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from cotrain.config.policy import LAB_MODEL, STAGE_PREFIX, Critiques, Lora, Policy, Sft
from cotrain.config.training import Train
from cotrain.config.validation import validate
from cotrain.core.roles import Prompt, Role
from cotrain.core.tags import EVALUATOR, GENERATOR, JUDGE
from cotrain.core.weights import adapter_settings
from cotrain.errors import UserError, suggest
from cotrain.methods.stages import Dataset, Fit, Stage
from cotrain.pipeline.arm_roles import check_prompt, layered, policy_key
from cotrain.pipeline.arms import ResolvedArm
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.locations import find_model
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import (
    CritiquesSpec,
    DatasetSpec,
    PretrainSpec,
    ResponderSpec,
    SftSpec,
    Toolbox,
    tuned,
)

_TAUGHT = {"generator": [GENERATOR], "evaluator": [EVALUATOR], "mix": [GENERATOR, EVALUATOR]}


@dataclass(frozen=True)
class StartPlanner:
    plan: Plan
    roots: Sequence[Path]
    data: Ref
    arm: ResolvedArm
    seed: int
    arms: Mapping[str, ResolvedArm]  # all, since any may name another's stages
    toolboxes: Mapping[str, Toolbox]  # by arm
    experience: Ref | None
    within: tuple[str, ...] = ()  # the stages whose planning has led here

    def start(self) -> dict[str, WeightsRef]:
        """Return each policy's weights at round 0."""
        stages = list(self.arm.built.stages())
        for stage in stages:
            self._stage(stage)
        return {name: self._after(name, stages) for name in self.arm.policies}

    def responder(self, *hooks: str) -> ResponderSpec | None:
        """Describe the arm's method for a job that calls these hooks, if it has any of its own."""
        arm, toolbox = self.arm, self.toolboxes[self.arm.name]
        if not arm.built.overrides(*hooks):
            return None
        rules, train = (
            arm.built.keyed_options(0),
            Train() if isinstance(arm.method, str) else self._readable,
        )
        return ResponderSpec(method=arm.method, rules=rules, toolbox=toolbox, train=train)

    @property
    def _readable(self) -> Train:
        """Return the settings under `train` that a method can read outside its rounds."""
        return Train(
            **self.arm.train.model_dump(include={"samples", "labels", "votes", "max_steps"})
        )

    @property
    def _demonstrator(self) -> ResponderSpec | None:
        own = None if self.experience else self.responder("demonstrate")
        return own and own.as_demonstrated()

    def _after(self, name: str, stages: Sequence[str]) -> WeightsRef:
        """Return a policy's weights after its SFT and these stages."""
        for stage in reversed(stages):
            fit = self.arm.built.stages()[stage]
            if isinstance(fit, Fit) and self._policy_of(stage, fit) == name:
                return cast(WeightsRef, self._stage(stage))
        sft = self.arm.policies[name].sft
        return self._after_sft(name, sft) if sft else self._base(name)

    def _policy_of(self, stage: str, fit: Fit) -> str:
        if fit.role not in self.arm.roles:
            raise UserError(f"arms.{self.arm.name}: the stage '{stage}' fits no role of the arm")
        return self.arm.roles[fit.role].policy

    @cached_property
    def _planned(self) -> dict[str, Ref | WeightsRef]:
        return {}

    def _stage(self, name: str) -> Ref | WeightsRef:
        if name not in self._planned:
            self._planned[name] = self._plan_stage(name)
        return self._planned[name]

    def _plan_stage(self, name: str) -> Ref | WeightsRef:
        arm, stages = self.arm, self.arm.built.stages()
        stage, earlier = stages[name], [*takewhile(name.__ne__, stages)]
        read = {}
        for other in stage.data if isinstance(stage, Fit) else stage.reads:
            if other not in earlier or isinstance(stages[other], Fit):
                raise UserError(
                    f"arms.{arm.name}: '{other}' is no data set before the stage '{name}'"
                )
            read[other] = cast(Ref, self._stage(other))
        label = f"{arm.name} seed {self.seed} {name}"
        if isinstance(stage, Fit):
            policy = arm.policies[fitted := self._policy_of(name, stage)]
            at, settings = f"arms.{arm.name}: the stage '{name}'", dict(stage.settings)
            if fixed := settings.keys() & {"data", "trajectories", "lora", "per_seed", "critiques"}:
                raise UserError(f"{at} cannot set {min(fixed)}")
            own = validate(Sft, ({"steps": None} if "epochs" in settings else {}) | settings, at)
            start = self._after(fitted, [] if stage.afresh else earlier)
            sft = layered(Sft, policy.sft, own).model_copy(update={"lora": "policy"})
            return self._fit(start, policy, sft, self.seed, label, datasets=list(read.values()))
        spec = DatasetSpec(
            data=self.data,
            task=self.plan.task,
            method=arm.method,
            options=arm.built.keyed_options(0),
            train=self._readable,
            stage=name,
            roles=arm.roles,
            weights={policy: self._after(policy, earlier) for policy in arm.policies},
            reads=read,
            toolbox=self.toolboxes[arm.name],
            seed=self.seed,
        )
        return self.plan.add(spec, label)

    def _named(self, place: str, kind: type[Stage], key: str) -> Any:
        """Return the output of `stage:ARM/NAME`, for this seed."""
        known = {
            f"{STAGE_PREFIX}{arm.name}/{name}": (arm, name)
            for arm in self.arms.values()
            for name, stage in arm.built.stages().items()
            if isinstance(stage, kind)
        }
        if place not in known:
            hint = suggest(place, known) if known else "no arm's method declares one"
            raise UserError(f"{key}: there is no {kind.__name__} stage {place}; {hint}")
        if place in self.within:
            raise UserError(f"{key}: {place} would depend on itself")
        arm, name = known[place]
        return replace(self, arm=arm, within=(*self.within, place))._stage(name)

    def _key(self, name: str) -> str:
        return policy_key(f"arms.{self.arm.name}", name)

    def _base(self, name: str) -> WeightsRef:
        policy = self.arm.policies[name]
        assert policy.model is not None
        if policy.model == LAB_MODEL:
            # Only in a corpus does the lab model need more than the task's own lessons.
            searches = "corpus" in self.arm.built.task.needs
            shown = self._demonstrator if searches else None
            if searches and not shown:
                raise UserError(
                    f"{self._key(name)}.model: the lab model learns to search from a method's "
                    f"demonstrations, and {self.arm.method} has none; name a pretrained model"
                )
            spec = PretrainSpec(
                data=self.data,
                task=self.plan.task,
                settings=policy.lab,
                dialogue=shown,
                prompts=self._prompts(name, self.arm.roles if shown else ()),
                experience=self.experience,
            )
            label = f"lab model for {self.arm.method}" if shown else "lab model"
            return WeightsRef(base=self.plan.add(spec, label) / "policy")
        if policy.sft:
            lora = _sft_lora(policy, policy.sft)
        else:
            lora = policy.lora if self.arm.learns and not policy.frozen else None
        key = f"{self._key(name)}.model"
        if not policy.model.startswith(STAGE_PREFIX):
            return self._outside(policy.model, policy.revision, lora, key)
        weights: WeightsRef = self._named(policy.model, Fit, key)
        if weights.adapter and lora:
            own = SftSpec.model_validate(
                self.plan.jobs[weights.adapter.name].settings
            ).settings.lora
            if lora != own:
                raise UserError(f"{key}: training goes on with its adapter, so lora must be {own}")
        return weights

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
        start, policy = self._base(name), self.arm.policies[name]
        seed = self.seed if sft.per_seed else 0
        if sft.data.startswith(STAGE_PREFIX):
            dataset = self._named(sft.data, Dataset, f"{self._key(name)}.sft.data")
            return self._fit(start, policy, sft, seed, f"{sft.data} SFT", datasets=[dataset])
        title, taught = self._lessons(name, sft)
        writes = EVALUATOR in taught and not self._demonstrator
        return self._fit(
            *(start, policy, sft, seed, f"{title} SFT"),
            prompts=self._prompts(name, taught),
            critiques=self._critiques(name, sft.critiques, seed) if writes else None,
            dialogue=self._demonstrator,
            experience=self.experience,
        )

    def _fit(
        self, start: WeightsRef, policy: Policy, sft: Sft, seed: int, label: str, **rows: Any
    ) -> WeightsRef:
        lora = _sft_lora(policy, sft)
        # What has been resolved into other fields, or is not used, must not split the key.
        used: dict[str, Any] = {"lora": lora, "per_seed": False, "critiques": Critiques()}
        used |= {"epochs": 1.0} if sft.steps else {}
        used |= {"data": "generator"} if "datasets" in rows else {}
        spec = SftSpec(
            data=self.data,
            task=self.plan.task,
            settings=sft.model_copy(update=used),
            start=start,
            seed=seed,
            **{"prompts": {}, "critiques": None} | rows,
        )
        return tuned(start, lora, self.plan.add(spec, label) / "policy")

    def _lessons(self, name: str, sft: Sft) -> tuple[str, list[str]]:
        """Return what to call a policy's SFT, and the roles that it teaches."""
        arm, at, given = self.arm, f"{self._key(name)}.sft", sft.model_fields_set
        if "trajectories" in given and not self.experience:
            raise UserError(f"{at}.trajectories: leave it out; only an environment has them")
        if "data" in given and (self._demonstrator or self.experience):
            cause = "agents have trajectories" if self.experience else "its method has dialogues"
            raise UserError(f"{at}.data: leave it out; {cause}")
        if self._demonstrator:  # it teaches all of its roles, so that its policies share one job
            return str(arm.method), list(arm.examined_roles)
        if "corpus" in arm.built.needs:
            raise UserError(f"{at}: {arm.method} demonstrates no searches; set sft to null")
        if not self.experience:
            return sft.data, _TAUGHT[sft.data]
        levels = arm.built.task.levels(arm.roles)
        own = [role for role in levels if arm.roles[role].policy == name]
        if not own:
            raise UserError(f"{at}: no trajectory shows what its roles say; set sft to null")
        return " and ".join(own if len(levels) > 1 else ["flat"]), own

    def _prompts(self, name: str, roles: Iterable[str]) -> dict[str, Prompt]:
        levels = self.arm.built.task.levels(self.arm.roles)
        return {levels.get(r, r): self._as_taught(name, r).prompt for r in roles}

    def _as_taught(self, name: str, role: str) -> Role:
        """Return a role as this policy's SFT shows it. Only a policy that judges needs its own."""
        arm = self.arm
        plays = {played for played, speaker in arm.roles.items() if speaker.policy == name}
        judges = EVALUATOR in plays or (JUDGE in plays and GENERATOR not in plays)
        if self._demonstrator or (role == EVALUATOR and judges):
            return arm.known_roles[role]
        return (arm.known_roles | arm.common_roles)[role]

    def _critiques(self, name: str, settings: Critiques, seed: int) -> Ref:
        if GENERATOR not in self.arm.roles:
            raise UserError(f"{self._key(name)}.sft.data: critiques need the role '{GENERATOR}'")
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
