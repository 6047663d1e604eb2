"""Q and V heads that learn by expectile regression (IQL: Kostrikov et al., arXiv 2110.06169).

They are given a policy's last hidden states as plain numbers, so no gradient can reach it.
"""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import nn

from cotrain.config.environment import Critic as Settings
from cotrain.core.turns import Completion, Turn
from cotrain.engines.devices import device
from cotrain.engines.learning.state import TrainingState
from cotrain.errors import NonFiniteError, UserError
from cotrain.store.formats import read_versioned, write_versioned

RECORD = "critic.json"
WEIGHT_DECAY = 0.01

# To [completions, 2, width]: the state before each one's tokens, and the state after them.
Reader = Callable[[Sequence[Completion]], torch.Tensor]


class Heads(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.q, self.v = _head(width), _head(width)

    def forward(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.q(states[:, 1])[:, 0], self.v(states[:, 0])[:, 0]


def _head(width: int) -> nn.Module:
    """Make a value head that starts at 0, so that a new critic prefers nothing."""
    last = nn.Linear(width, 1)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    scale = nn.LayerNorm(width, elementwise_affine=False)  # models differ much in theirs
    return nn.Sequential(scale, nn.Linear(width, width), nn.ReLU(), last)


class Critic:
    def __init__(self, width: int, settings: Settings, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self.heads = Heads(width).to(device())
        self.targets = copy.deepcopy(self.heads).requires_grad_(False)
        self._settings = settings
        self._optimizer = torch.optim.AdamW(
            self.heads.parameters(), settings.learning_rate, weight_decay=WEIGHT_DECAY, fused=True
        )
        both = nn.ModuleDict({"heads": self.heads, "targets": self.targets})
        self._state = TrainingState(dict(both.named_parameters()), self._optimizer)
        self._updates = 0

    def compute_values(self, turns: Sequence[Turn], read: Reader) -> None:
        """Learn from the turns that are transitions, and then note their values on them."""
        following = {turn: turn.transition.following for turn in turns if turn.transition}
        if not following:
            return
        # A following context is usually the next turn's own, and is read once.
        contexts = [turn.completion for turn in following] + list(filter(None, following.values()))
        distinct = {id(context): context for context in contexts}
        places = {key: place for place, key in enumerate(distinct)}
        found = read(list(distinct.values())).to(device())
        states = found[[places[id(turn.completion)] for turn in following]]
        after = found[[places[id(context)] if context else 0 for context in following.values()]]
        rewards = states.new_tensor([turn.reward for turn in following])
        ends = states.new_tensor([context is None for context in following.values()]).bool()
        errors = [self.update(states, rewards, after, ends) for _ in range(self._settings.updates)]
        for turn, (q, v), error in zip(following, self.values(states), errors[0], strict=True):
            turn.values = q, v
            turn.notes |= {"q": q, "v": v, "q_loss": error}

    def update(
        self, states: torch.Tensor, rewards: torch.Tensor, after: torch.Tensor, ends: torch.Tensor
    ) -> list[float]:
        """Step, and return each transition's squared error in Q. One that `ends` has no `after`."""
        settings = self._settings
        with torch.no_grad():
            target_q, next_v = self.targets(states)[0], self.targets(after)[1]
        q, v = self.heads(states)
        q_losses = (q - rewards - settings.discount * next_v.masked_fill(ends, 0)).square()
        excess = target_q - v
        v_losses = (settings.expectile - (excess < 0).float()).abs() * excess.square()
        loss = q_losses.mean() + v_losses.mean()
        if not loss.isfinite():
            raise NonFiniteError("the critic's loss")
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._updates += 1
        for target, own in zip(self.targets.parameters(), self.heads.parameters(), strict=True):
            target.lerp_(own.detach(), settings.target_rate)
        return q_losses.tolist()

    @torch.no_grad()
    def values(self, states: torch.Tensor) -> list[tuple[float, float]]:
        """Q and V."""
        return [(q, v) for q, v in torch.stack(self.heads(states.to(device())), 1).tolist()]

    def save(self, folder: Path, with_optimizer: bool) -> None:
        updates = self._updates if with_optimizer else 0
        self._state.save(folder, updates, with_weights=True)
        write_versioned(folder / RECORD, "critic", {"updates": updates})

    def restore(self, folder: Path) -> None:
        if not (folder / RECORD).exists():
            raise UserError(f"the critic's checkpoint {folder} is missing; rerun its round")
        self._updates = read_versioned(folder / RECORD, "critic")["updates"]
        self._state.restore(folder, self._updates, with_weights=True)
