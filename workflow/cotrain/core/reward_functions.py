"""Call a user's reward function as TRL, verl or cotrain would, whichever its signature asks for."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, Literal

from cotrain.core.rewards import LARGEST, Sample, Score, is_number
from cotrain.errors import UserError

# The keyword arguments that each library passes. TRL adds the data's columns.
TRL = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")
VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
VERL_BATCH = tuple(f"{name}s" for name in VERL)
SIGNATURES = (
    "(prompts, completions, **columns) as for TRL, (data_source, solution_str, ground_truth, "
    "extra_info) as for verl, or (problem, response)"
)
MOST_AT_ONCE = 64  # calls of an async function that takes one sample

Style = Literal["trl", "verl", "verl batch", "own"]
Text = str | list[dict[str, str]]  # plain, or as messages


@dataclass(frozen=True)
class RewardFunction:
    function: Callable[..., Any]
    setting: str  # where the study file names it, for messages
    arguments: Mapping[str, Any] = field(default_factory=dict)
    conversational: bool | None = None
    max_steps: int | None = None  # of the run, if the function reads that

    @cached_property
    def style(self) -> Style:
        """Return whose signature it has, or refuse one that could not be called."""
        names, signature = self._signature.parameters.keys(), self._signature
        style: Style = "own"
        if "solution_str" in names:
            style = "verl"
        elif "solution_strs" in names:
            style = "verl batch"
        elif names & {*TRL[:3]} or (len(names) == 1 and self._takes_any):
            style = "trl"
        elif "ground_truth" in names:  # as verl's own scorers, whose first argument has any name
            style = "verl"
        usual = {
            "verl": (*VERL, self._solution),
            "verl batch": VERL_BATCH,
            "trl": self._required,
            "own": (),
        }[style]
        given = dict.fromkeys([*filter(self._takes, usual), *self.arguments])
        try:
            signature.bind(*[None, None] * (style == "own"), **given)
        except TypeError as error:
            raise UserError(
                f"{self.setting}: cannot call it with the signature {signature} ({error}); "
                f"it must take {SIGNATURES}"
            ) from None
        return style

    def needed_columns(self) -> list[str]:
        """Return the columns that it cannot be called without."""
        wanted = self._required if self.style == "trl" else ()
        return [name for name in wanted if name not in (*TRL, *self.arguments)]

    def __call__(self, samples: Sequence[Sample], steps: int) -> list[Score]:
        details: list[dict[str, float]] = [{} for _ in samples]
        if self.style == "own":
            calls = (self.function(s.shown, s.text, **self.arguments) for s in samples)
            values = _awaited(calls)
        elif self.style == "verl":
            values = _awaited(self._call(_for_verl(s) | {self._solution: s.text}) for s in samples)
        else:
            values = self._listed(*_awaited([self._call(self._batch(samples, steps, details))]))
            if len(values) != len(samples):
                raise UserError(
                    f"{self.setting}: it returned {len(values)} rewards for {len(samples)} "
                    "completions, and must return one for each"
                )
        return [self._score(*pair) for pair in zip(values, details, strict=True)]

    def _batch(
        self, samples: Sequence[Sample], steps: int, details: Sequence[dict[str, float]]
    ) -> dict[str, Any]:
        """Return the arguments of one call for all samples. What it logs goes into `details`."""
        if self.style == "verl batch":
            rows = list(map(_for_verl, samples))
            return {f"{name}s": [row[name] for row in rows] for name in VERL}

        if self._takes("completion_ids") and any(sample.token_ids is None for sample in samples):
            raise UserError(
                f"{self.setting}: it takes token ids, which these stored responses lack; "
                "compute them again with `cotrain rerun generate`"
            )

        def log_extra(name: str, values: Iterable[Any]) -> None:
            for own, value in zip(details, values, strict=False):
                own |= {name: float(value)} if is_number(value) else {}

        rows = [deepcopy({**s.problem.written, **s.problem.columns}) for s in samples]
        names = dict.fromkeys([*(name for row in rows for name in row), *self.needed_columns()])
        texts = [as_exchange(sample, self.conversational) for sample in samples]
        horizon = {} if self.max_steps is None else {"max_steps": self.max_steps}
        return {name: [row.get(name) for row in rows] for name in names} | {
            "prompts": [prompt for prompt, _ in texts],
            "completions": [completion for _, completion in texts],
            "completion_ids": [list(sample.token_ids or ()) for sample in samples],
            "trainer_state": SimpleNamespace(global_step=steps, **horizon),
            "log_extra": log_extra,
            "log_metric": lambda name, value: log_extra(name, [value] * len(samples)),
        }

    def _call(self, offered: Mapping[str, Any]) -> Any:
        taken = {name: value for name, value in offered.items() if self._takes(name)}
        return self.function(**taken | dict(self.arguments))

    def _listed(self, values: Any) -> list[Any]:
        values = values.tolist() if hasattr(values, "tolist") else values  # a tensor or an array
        if not isinstance(values, Iterable) or isinstance(values, str | Mapping):
            raise UserError(f"{self.setting}: it must return a list of rewards, not {values!r:.60}")
        return list(values)

    def _score(self, value: Any, details: dict[str, float]) -> Score:
        if self.style.startswith("verl") and isinstance(value, Mapping) and "score" in value:
            details = {k: float(v) for k, v in value.items() if k != "score" and is_number(v)}
            value = value["score"]
        if value is None and self.style == "trl":
            return Score(None, details)
        if not is_number(value):
            raise UserError(
                f"{self.setting}: it must return a finite number, not {value!r:.60}; "
                f"the limit is ±{LARGEST:g}"
            )
        return Score(float(value), details)

    @cached_property
    def _signature(self) -> inspect.Signature:
        try:
            return inspect.signature(self.function)
        except (TypeError, ValueError):
            raise UserError(f"{self.setting}: it must be a function of {SIGNATURES}") from None

    @cached_property
    def _takes_any(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in self._signature.parameters.values())

    @cached_property
    def _required(self) -> list[str]:
        own = self._signature.parameters.values()
        single = (p for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
        return [p.name for p in single if p.default is p.empty]

    @cached_property
    def _solution(self) -> str:
        """Return the parameter of a function for verl that takes the response."""
        own = (name for name in self._signature.parameters if name not in VERL)
        is_usual = "solution_str" in self._signature.parameters
        return "solution_str" if is_usual else next(own, "solution_str")

    def _takes(self, name: str) -> bool:
        return self._takes_any or name in self._signature.parameters


def as_exchange(sample: Sample, conversational: bool | None) -> tuple[Text, Text]:
    """Return the data's prompt and the completion, both plain or both as messages."""
    problem = sample.problem
    if not (problem.is_chat if conversational is None else conversational):
        return problem.question, sample.text
    chat = [*problem.messages, ("user", problem.question), ("assistant", sample.text)]
    *prompt, reply = ({"role": speaker, "content": text} for speaker, text in chat)
    return prompt, [reply]


def _for_verl(sample: Sample) -> dict[str, Any]:
    problem = sample.problem
    row = deepcopy({**problem.written, **problem.columns})
    stated = row["reward_model"] if isinstance(row.get("reward_model"), dict) else row
    return {
        "data_source": row.get("data_source"),
        "solution_str": sample.text,
        "ground_truth": stated.get("ground_truth", problem.answer or row.get("answer")),
        "extra_info": row.get("extra_info") or {},
    }


def _awaited(results: Iterable[Any]) -> list[Any]:
    """Wait for the results of async calls. They keep their order, however long each takes."""
    results = list(results)
    if not any(map(inspect.isawaitable, results)):
        return results

    async def gather() -> list[Any]:
        places = asyncio.Semaphore(MOST_AT_ONCE)

        async def one(result: Awaitable[Any]) -> Any:
            async with places:
                return await result if inspect.isawaitable(result) else result

        return await asyncio.gather(*map(one, results))

    return _event_loop().run_until_complete(gather())


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """Return the one loop of all async rewards, since a client stays bound to its first loop."""
    return asyncio.new_event_loop()
