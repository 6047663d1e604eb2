"""How a role is asked to speak."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cotrain.config.environment import Critic
from cotrain.core.problem import Problem
from cotrain.errors import UserError

PLACEHOLDER = re.compile(
    r"\{(question|response|steps|step_count|passages|purpose|transcript|tools|reference)\}"
)
_SLOT = re.compile(r"(?<![\w}^])\{([a-z_]{2,})\}")  # unlike LaTeX's, as in \boxed{correct}

Stop = str | tuple[str, ...]  # the text that ends a turn, several such texts, or none
Message = tuple[str, str]  # who speaks in a chat, and what they say
Reference = Literal["start", "previous", "none"]

THINK = "<think>"
THINKING_SWITCHES = ("enable_thinking", "thinking")  # as chat templates name this option


def opens_think(opening: str) -> bool:
    return opening.lstrip().startswith(THINK)


@dataclass(frozen=True)
class Prompt:
    """The one description of a prompt that SFT, rounds and generation all encode."""

    text: str
    opening: str = ""  # the start of the response, which the model continues
    chat: bool = False
    observation: str = ""  # from other roles and tools; it comes just before the opening
    system: str = ""
    template_options: dict[str, Any] = field(default_factory=dict, hash=False)
    messages: tuple[Message, ...] = ()  # of the chat that `text` continues

    def fill(self, **fields: str) -> "Prompt":
        # One pass, unlike str.format: LaTeX braces stay, and filled-in text is not searched again.
        names = "|".join(map(re.escape, self.placeholders | fields.keys()))
        text = re.sub(rf"\{{({names})\}}", lambda match: fields[match[1]], self.text)
        return replace(self, text=text)

    def names_among(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(name for name in names if f"{{{name}}}" in self.text))

    @property
    def whole(self) -> str:
        """Return all that the role is told, as a model without a chat template reads it."""
        earlier = "".join(f"{speaker.title()}: {text}\n\n" for speaker, text in self.messages)
        return f"{self.system}\n\n" * bool(self.system) + earlier + self.text + self.observation

    @property
    def placeholders(self) -> set[str]:
        return set(PLACEHOLDER.findall(self.text))

    @property
    def stepwise(self) -> bool:
        """Return whether it shows a solution in numbered steps, for a verdict on each."""
        return "steps" in self.placeholders


@dataclass(frozen=True)
class Voice:
    """A method's defaults for one role. The study file may override its prompt and policy."""

    template: str
    opening: str
    stop: Stop
    like: str | None = None  # a role whose settings in the study file hold for this one too
    policy: str | None = None  # the role whose weights it uses, which may be itself; or the shared
    plays: Literal["always", "training", "evaluation"] | None = None  # None: wherever it is needed
    optional: bool = False  # whether the study file may leave it out
    learns: bool = True
    samples: bool = True  # unless all of its turns are teacher-forced
    reference: Reference | None = None  # for the log-ratios of its forced turns, if it needs them
    previous: str | None = None  # the role that it is a frozen copy of, as each round begins
    critic: Critic | None = None  # value heads that learn from its transitions
    warmup: int = 0  # first steps in which it is taught nothing, by design


def slots(template: str) -> list[str]:
    """Return the placeholders of a method's own template, which may have any names."""
    found = sorted(
        {(m.start(), m[1]) for kind in (PLACEHOLDER, _SLOT) for m in kind.finditer(template)}
    )
    return [name for _, name in found]


def placeholders_alone(template: str) -> str:
    """Reduce a template to its placeholders, for the lab model, which reads no instructions."""
    return "".join(f"{{{name}}} " for name in slots(template) if name != "tools")


@dataclass(frozen=True)
class Role:
    prompt: Prompt
    stop: Stop
    policy: str
    max_new_tokens: int
    max_context: int | None = None  # below the model's own limit
    fields: tuple[str, ...] = ()  # its method's own placeholders, and the columns that it names

    def prompt_for(self, problem: Problem, fields: Mapping[str, str]) -> Prompt:
        """Fill the prompt with the question, the columns that it names, and these fields."""
        named = {name: text for name, text in problem.columns.items() if name in self.fields}
        fields = {"question": problem.question, **named, **fields}
        if unfilled := {*self.fields, *self.prompt.placeholders} - fields.keys():
            raise UserError(f"the prompt has {{{min(unfilled)}}}; pass it in `fields`")
        return replace(self.prompt.fill(**fields), messages=problem.messages)
