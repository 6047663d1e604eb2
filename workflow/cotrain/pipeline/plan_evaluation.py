"""The jobs that examine a run's snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cotrain.config.study import Evaluation
from cotrain.core.roles import Role
from cotrain.core.tags import EVALUATOR
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.specs import (
    AgentSpec,
    CrossPlayCell,
    GenerateSpec,
    JudgeJob,
    JudgeSpec,
    Measurement,
    ResponderSpec,
    ScoreSpec,
    StepAudit,
)


@dataclass(frozen=True)
class EvaluationPlanner:
    plan: Plan
    settings: Evaluation
    datasets: Mapping[str, Ref]  # the training data first
    labelled: Mapping[str, Ref]  # ProcessBench files
    measurements: list[Measurement] = field(default_factory=list)
    meetings: list[CrossPlayCell] = field(default_factory=list)
    audits: list[StepAudit] = field(default_factory=list)

    def add(
        self,
        run: Sequence[Snapshot],
        is_last: bool,
        dialogue: ResponderSpec | None,
        agent: AgentSpec | None,
        judge: ResponderSpec | None,
    ) -> None:
        """Examine the latest of a run's snapshots."""
        snapshot, crossplay = run[-1], self.settings.crossplay
        judges = EVALUATOR in snapshot.roles
        self._measure(snapshot, self._main, "validation", dialogue, agent)
        if judges and crossplay.problems and (is_last or snapshot.round % crossplay.every == 0):
            self._cross(snapshot, run[: -1 : crossplay.every], judge)
        if is_last or snapshot.round == 0:
            agent = agent and agent.model_copy(update={"critics": {}})  # no test episode is shown
            for name in self.datasets:
                self._measure(snapshot, name, "test", dialogue, agent)
            if dialogue and dialogue.toolbox.search and self.settings.without_search:
                blind = dialogue.without_search()
                self._measure(snapshot, self._main, "test", blind, suffix="-without-search")
            for name in self.labelled if judges else ():
                self._audit(snapshot, name, judge)

    @property
    def _main(self) -> str:
        return next(iter(self.datasets))

    @property
    def _judged_samples(self) -> int:
        chosen = self.settings.judged_samples
        return self.settings.samples if chosen is None else chosen

    def _role(self, snapshot: Snapshot, name: str) -> Role:
        """Return the role without its policy's name, so that arms with equal weights share jobs."""
        role = snapshot.roles[name]
        limit = self.settings.max_new_tokens or role.max_new_tokens
        return replace(role, policy=name, max_new_tokens=limit)

    def _measure(
        self,
        snapshot: Snapshot,
        dataset: str,
        split: str,
        dialogue: ResponderSpec | None,
        agent: AgentSpec | None = None,
        suffix: str = "",
    ) -> None:
        settings = self.settings
        problems = self.datasets[dataset] / f"{split}.parquet"
        judges = EVALUATOR in snapshot.roles
        if dataset in settings.datasets:
            limit = settings.datasets[dataset].problems
        else:
            limit = settings.test_problems if split == "test" else settings.validation_problems
        dataset += suffix
        label = f"{_label(snapshot)} on {dataset} {split}"
        spec = GenerateSpec(
            problems=problems,
            task=self.plan.task,
            limit=limit,
            roles={name: self._role(snapshot, name) for name in snapshot.roles},
            weights={name: _weights(snapshot, name) for name in snapshot.roles},
            samples=settings.samples,
            judged_samples=self._judged_samples if judges else 0,
            probe_problems=settings.probe_problems if judges else 0,
            temperature=settings.temperature,
            seed=snapshot.seed,
            dialogue=dialogue,
            agent=agent,
        )
        generations = self.plan.add(spec, label)
        scoring = ScoreSpec(problems=problems, task=self.plan.task, generations=generations)
        scores = self.plan.add(scoring, label)
        snapshot.generations[f"{dataset}-{split}"] = generations
        snapshot.scores[f"{dataset}-{split}"] = scores
        self.measurements.append(
            Measurement(
                **_place(snapshot, dataset, split),
                generations=generations,
                scores=scores,
                training=snapshot.training,
            )
        )

    def _cross(
        self, latest: Snapshot, earlier: Sequence[Snapshot], own: ResponderSpec | None
    ) -> None:
        """Add one job for the cells that this round adds, so that a further round redoes none."""
        part = f"{self._main}-validation"
        cells = [(latest, other) for other in (*earlier, latest)] + [(e, latest) for e in earlier]
        sittings = [
            None  # these very weights have judged the responses already
            if _weights(judge, EVALUATOR) == _weights(solver, EVALUATOR)
            else JudgeJob(
                evaluator=_weights(judge, EVALUATOR),
                responses=solver.generations[part] / "responses.parquet",
            )
            for judge, solver in cells
        ]
        limit = self.settings.crossplay.problems
        spec = JudgeSpec(
            problems=self.datasets[self._main] / "validation.parquet",
            task=self.plan.task,
            limit=min(limit, self.settings.validation_problems or limit),
            role=self._role(latest, EVALUATOR),
            samples=self._judged_samples,
            sittings=list(dict.fromkeys(filter(None, sittings))),
            dialogue=own,
        )
        if spec.sittings:
            latest.critiques["crossplay"] = self.plan.add(spec, f"{_label(latest)} cross-play")
        self.meetings.extend(
            CrossPlayCell(
                **_place(judge, self._main, "validation"),
                generator_round=solver.round,
                scores=solver.scores[part],
                critiques=sitting and latest.critiques["crossplay"] / spec.file(sitting),
            )
            for (judge, solver), sitting in zip(cells, sittings, strict=True)
        )

    def _audit(self, snapshot: Snapshot, name: str, own: ResponderSpec | None) -> None:
        labels, role = self.labelled[name] / "responses.parquet", self._role(snapshot, EVALUATOR)
        sitting = JudgeJob(evaluator=_weights(snapshot, EVALUATOR), responses=labels)
        spec = JudgeSpec(
            problems=self.labelled[name] / "test.parquet",
            task=self.plan.task,
            limit=self.settings.processbench[name].problems,
            role=role,
            samples=0,
            sittings=[sitting],
            dialogue=own,
        )
        job = snapshot.critiques[f"{name}-test"] = self.plan.add(
            spec, f"{_label(snapshot)} on {name}"
        )
        self.audits.append(
            StepAudit(
                **_place(snapshot, name, "test"),
                labels=labels,
                critiques=job / spec.file(sitting),
                stepwise=role.prompt.stepwise,
            )
        )


def _weights(snapshot: Snapshot, role: str) -> WeightsRef:
    return snapshot.policies[snapshot.roles[role].policy]


def _label(snapshot: Snapshot) -> str:
    return f"{snapshot.arm} seed {snapshot.seed} round {snapshot.round}"


def _place(snapshot: Snapshot, dataset: str, split: str) -> dict[str, Any]:
    return snapshot.model_dump(include={"arm", "seed", "round"}) | {
        "dataset": dataset,
        "split": split,
    }
