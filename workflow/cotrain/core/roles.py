"""How a role is asked to speak."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

PLACEHOLDER = re.compile(
    r"\{(question|response|steps|step_count|passages|purpose|transcript|tools|reference)\}"
)
_SLOT = re.compile(r"(?<![\w}^])\{([a-z_]{2,})\}")  # unlike LaTeX's, as in \boxed{correct}

Stop = str | tuple[str, ...]  # the text that ends a turn, several such texts, or none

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
    heard: str = ""  # from other roles and tools; it comes just before the opening
    system: str = ""
    template_options: dict[str, Any] = field(default_factory=dict, hash=False)

    def fill(self, **fields: str) -> "Prompt":
        # One pass, unlike str.format: LaTeX braces stay, and filled-in text is not searched again.
        names = "|".join(map(re.escape, self.placeholders | fields.keys()))
        text = re.sub(rf"\{{({names})\}}", lambda match: fields[match[1]], self.text)
        return replace(self, text=text)

    @property
    def whole(self) -> str:
        """All that the role is told, as a model without a chat template reads it."""
        return f"{self.system}\n\n" * bool(self.system) + self.text + self.heard

    @property
    def placeholders(self) -> set[str]:
        return set(PLACEHOLDER.findall(self.text))

    @property
    def stepwise(self) -> bool:
        """Whether it shows a solution in numbered steps, for a verdict on each."""
        return "steps" in self.placeholders


@dataclass(frozen=True)
class Voice:
    """What a method asks of a role, before the study file has its say."""

    template: str
    opening: str
    stop: Stop
    like: str | None = None  # a role whose settings in the study file hold for this one too


def slots(template: str) -> list[str]:
    """The placeholders of a method's own template, which may have any names."""
    found = sorted(
        {(m.start(), m[1]) for kind in (PLACEHOLDER, _SLOT) for m in kind.finditer(template)}
    )
    return [name for _, name in found]


def placeholders_alone(template: str) -> str:
    """For the lab model, which cannot read instructions."""
    return "".join(f"{{{name}}} " for name in slots(template) if name != "tools")


@dataclass(frozen=True)
class Role:
    prompt: Prompt
    stop: Stop
    policy: str
    max_new_tokens: int
    max_context: int | None = None  # below the model's own limit
    fields: tuple[str, ...] = ()  # its method's own placeholders, besides those of `PLACEHOLDER`
