"""A spec says what a job's result depends on, and nothing else. Its hash is the store key.

Values at their default stay out of the hash, so that a new setting retrains nothing. Raise a
spec's `revision` whenever its stage's results change, as they do when a default changes. It may
depend on the settings, so that jobs whose results stay the same keep their keys.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel

from cotrain.config.base import Section
from cotrain.config.study import Rule
from cotrain.core.roles import Prompt, Role
from cotrain.core.user_code import FOR_A_KEY
from cotrain.store.digests import digest_of

if TYPE_CHECKING:
    from cotrain.pipeline.data_needs import DataNeeds

T = TypeVar("T")

# Like a spec's `revision`, but each counts only for the jobs that it names, and spares the others.
CHAT_REVISION = 2  # of how chat templates are rendered
ADAPTER_REVISION = 2  # of how a user's adapter is loaded


class Ref(Section):
    """An input, named without saying where it lies."""

    kind: Literal["job", "file", "hub", "endpoint"]
    name: str  # a job's key, a hub name, or the digest of a file or of an endpoint's settings
    path: str = ""  # inside a job's entry

    def __truediv__(self, path: str) -> "Ref":
        return Ref(kind=self.kind, name=self.name, path=f"{self.path}/{path}".lstrip("/"))


class WeightsRef(Section):
    base: Ref
    adapter: Ref | None = None
    revision: str | None = None


class Spec(Section):
    rule: ClassVar[Rule]
    unkeyed: ClassVar[dict[str, Any]] = {}  # settings that the job needs and the result ignores
    clash: ClassVar[str] = ""  # the message for two jobs that differ in these alone

    @property
    def revision(self) -> int:
        return 1

    def keyed(self) -> dict[str, Any]:
        """Return the settings that the result depends on."""
        task = getattr(self, "task", None)
        spec = self.model_copy(update={"task": task.keyed()}) if task else self
        return spec.model_dump(
            mode="json", exclude_defaults=True, exclude=self.unkeyed, context=FOR_A_KEY
        )

    def key(self, whole: Mapping[str, Any] = {}, weights: Iterable[WeightsRef] = ()) -> str:
        """Hash the spec. `whole` has the settings that it abridges, and `weights` their models."""
        settings = self.keyed() | dict(whole)
        if self.uses_chat_template():
            settings["chat revision"] = CHAT_REVISION
        models = (*find(WeightsRef, self), *weights)
        if any(ref.adapter and ref.adapter.kind == "file" for ref in models):
            settings["adapter revision"] = ADAPTER_REVISION
        return digest_of([self.rule, self.revision, settings])[:20]

    def uses_chat_template(self) -> bool:
        return any(prompt.chat for prompt in find(Prompt, self))

    def inputs(self) -> list[str]:
        return sorted({ref.name for ref in find(Ref, self) if ref.kind == "job"})

    def hub_models(self) -> list[WeightsRef]:
        return [weights for weights in find(WeightsRef, self) if weights.base.kind == "hub"]

    def continues(self) -> str | None:
        """Return the input whose prunable state this job starts from."""
        return None

    def check_ready(self) -> None:
        """Raise now if the job is bound to fail. Only jobs that have to run are asked."""

    def data_needs(self) -> "tuple[Ref, DataNeeds] | None":
        """Return the file of its problems, and what it reads of them besides the question."""
        return None

    def check_inputs(self, locate: Callable[[Ref], Path]) -> None:
        """Raise now if the inputs show that the job will fail. Some may not exist yet."""


def find(kind: type[T], value: Any) -> Iterator[T]:
    """Yield every value of this kind, at any depth."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, Role):
        yield from find(kind, value.prompt)
    elif isinstance(value, BaseModel | dict):
        yield from find(kind, list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find(kind, item)
