"""The frozen models of a batch of jobs, which stay loaded from one job to the next."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cotrain.core.play import Tool
from cotrain.core.turns import Completion, Request, Sampler
from cotrain.core.weights import Weights
from cotrain.errors import UserError
from cotrain.pipeline.keys import WeightsRef, find
from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.specs import Toolbox
from cotrain.process_group import ALONE, ProcessGroup
from cotrain.runtime.toolbox import open_tools

if TYPE_CHECKING:
    from cotrain.engines.renderer import Renderer
    from cotrain.engines.sampling.pool import SamplingPool

Work = Callable[[Mapping[str, Tool], Mapping[str, Sampler]], None]
Remembered = dict[Request, Completion]


class ResidentModels(ExitStack):
    def __init__(self, plan: Plan, world: ProcessGroup = ALONE, jobs: Sequence[Job] = ()) -> None:
        super().__init__()
        self.world, self.jobs, self._plan = world, jobs, plan
        self._verified = False
        self._names: dict[Weights, str] = {}  # in the pool
        self._greedy: dict[Weights, Remembered] = {}

    def verify_inputs(self) -> None:
        """Stop if an input of the batch has changed within. Weights would load all the same."""
        keys = (
            () if self._verified else {k for job in self.jobs for k in self._plan.inputs(job.key)}
        )
        for entry in map(self._plan.entry, sorted(keys)):
            if (record := entry.record()) and not entry.is_intact(record):
                entry.mark_damaged()
                raise UserError(f"{entry.folder} is damaged; start the run again to recompute it")
        self._verified = True

    def run(self, work: Work, weights: Mapping[str, Weights], toolbox: Toolbox | None) -> None:
        """Run `work` on the leading rank, with the tools and a sampler for each policy."""

        def renderer_of(policy: str) -> "Renderer":
            from cotrain.engines.models import load_renderer

            return load_renderer(weights[policy])

        def by_policy(samplers: Mapping[str, Sampler]) -> dict[str, Sampler]:
            return {policy: samplers[self._names[own]] for policy, own in weights.items()}

        with open_tools(toolbox, self._plan, renderer_of, self.world) as tools:
            if not weights:  # which spares such a job torch's import
                return work(tools, {})
            if not self._names.keys() >= set(weights.values()):
                self._load(weights)
            self._pool.lead(lambda samplers: work(tools, by_policy(samplers)))
            self._pool.drop_caches()

    def unload(self) -> None:
        """Give the models' memory back. All ranks must do so together."""
        self.close()
        self._names = {}

    def greedy(self, weights: Weights) -> Remembered:
        """Return where these weights' greedy completions are kept, if several seeds need them."""
        has_seeds = len({job.settings.get("seed") for job in self.jobs}) > 1
        return self._greedy.setdefault(weights, {}) if has_seeds else {}

    def _load(self, weights: Mapping[str, Weights]) -> None:
        """Load these in place of those before, with the batch's adapters that share their bases."""
        from cotrain.engines.adapters import is_plain_lora
        from cotrain.engines.sampling.hosts import PolicyHandle
        from cotrain.engines.sampling.pool import sampling_pool

        self.unload()
        self._names = {own: policy for policy, own in weights.items()}
        bases = {replace(own, adapter=None) for own in self._names}
        others = [job.spec() for job in self.jobs] if len(self.jobs) > 1 else []
        for own in map(self._plan.weights, find(WeightsRef, others)):
            if replace(own, adapter=None) in bases and (
                not own.adapter or is_plain_lora(own.adapter)
            ):
                self._names.setdefault(own, f"adapter-{len(self._names)}")
        handles = {name: PolicyHandle(own) for own, name in self._names.items()}
        opened = sampling_pool(handles, self._plan.compute, self.world)
        self._pool: SamplingPool = self.enter_context(opened)
        self.callback(delattr, self, "_pool")  # or its weights would stay while the next are read


@dataclass(frozen=True)
class GreedyOnce:
    """A sampler that asks for no greedy completion twice, since no seed changes one."""

    sampler: Sampler
    remembered: Remembered
    # Whether greedy requests get a call of their own. The last bits of the others' logits then do
    # not depend on what is remembered, so that a job on a CPU repeats exactly.
    apart: bool

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        plain = [r if r.temperature else replace(r, seed=0, policy="") for r in requests]
        greedy = [*dict.fromkeys(r for r in plain if not (r.temperature or r in self.remembered))]
        drawn = [request for request in plain if request.temperature]
        calls = [greedy, drawn] if self.apart else [greedy + drawn]
        found = iter([own for call in filter(None, calls) for own in self.sampler.sample(call)])
        self.remembered.update(zip(greedy, found, strict=False))
        return [next(found) if r.temperature else self.remembered[r] for r in plain]
