"""The jobs of the stages that a method declares, which lead from SFT to round 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, cast

from cotrain.config.policy import STAGE_PREFIX, Sft
from cotrain.config.validation import validate
from cotrain.errors import UserError, suggest
from cotrain.methods.stages import Fit, Stage
from cotrain.pipeline.arm_roles import layered
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.plan_start import StartPlanner
from cotrain.pipeline.specs import DatasetSpec


@dataclass(frozen=True)
class StagePlanner(StartPlanner):
    within: tuple[str, ...] = ()  # the stages whose planning has led here

    def start(self) -> dict[str, WeightsRef]:
        """Return each policy's weights at round 0."""
        stages = list(self.arm.built.stages())
        for stage in stages:
            self._stage(stage)
        return {name: self._after(name, stages) for name in self.arm.policies}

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
