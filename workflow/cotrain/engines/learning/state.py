"""A policy's weights and Adam moments as whole tensors, however the ranks divide them.

Checkpoints hold only whole tensors, so they resume on any number of ranks and any back end.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from cotrain.errors import DamagedError, NonFiniteError, UserError

WEIGHT = "weight"
MOMENTS = ("exp_avg", "exp_avg_sq")
FILE_BYTES = 2 << 30  # the most of a checkpoint that is in the host's memory at once


class TrainingState:
    """For an optimiser that each rank holds whole. Every rank must make the same calls."""

    def __init__(
        self, parameters: Mapping[str, torch.nn.Parameter], optimizer: torch.optim.Optimizer
    ) -> None:
        self.parameters = parameters
        self._optimizer = optimizer

    def read(self, name: str, part: str = WEIGHT) -> torch.Tensor:
        parameter = self.parameters[name]
        if part == WEIGHT:
            return parameter.detach()
        moments = self._optimizer.state.get(parameter)
        return moments[part] if moments else torch.zeros_like(parameter)

    def save(self, folder: Path | None, steps: int, with_weights: bool) -> None:
        """Write the state. `folder` is None on the ranks that only hand over their share."""
        waiting: dict[str, torch.Tensor] = {}
        size = 0
        keys = self._keys(steps, with_weights)
        for number, (name, part) in enumerate(keys, 1):
            tensor = self._checked(name, part)
            if folder is None:
                continue
            waiting[f"{part}/{name}"] = tensor.to("cpu").contiguous()
            size += tensor.nbytes
            if size >= FILE_BYTES or number == len(keys):
                folder.mkdir(parents=True, exist_ok=True)
                save_file(waiting, folder / f"state-{number:05}.safetensors")
                waiting, size = {}, 0

    def restore(self, folder: Path, steps: int, with_weights: bool) -> None:
        """Read the state of an optimiser that had taken so many `steps`."""
        if steps:
            self._start_moments(steps)
        missing = {f"{part}/{name}" for name, part in self._keys(steps, with_weights)}
        for path in sorted(folder.glob("state-*.safetensors")):
            try:
                with safe_open(path, "pt") as file:
                    for key in sorted(missing.intersection(file.keys())):
                        part, name = key.split("/", 1)
                        self._write(name, part, file.get_tensor(key))
                        missing.remove(key)
            except SafetensorError as error:
                raise DamagedError(path, error) from error
        if missing:
            raise UserError(f"the checkpoint {folder} lacks {min(missing)}")
        if with_weights:
            self._publish_weights()

    def whole_weights(
        self, wanted: bool, dtype: torch.dtype = torch.float32
    ) -> dict[str, torch.Tensor]:
        """Gather the weights on the host, where `wanted`. Other ranks only hand over a share."""
        weights = ((name, self._checked(name, WEIGHT)) for name in self.parameters)
        return {name: weight.to("cpu", dtype) for name, weight in weights if wanted}

    def _keys(self, steps: int, with_weights: bool) -> list[tuple[str, str]]:
        parts = [WEIGHT] * with_weights + list(MOMENTS if steps else ())
        return [(name, part) for part in parts for name in self.parameters]

    def _checked(self, name: str, part: str) -> torch.Tensor:
        tensor = self.read(name, part)
        if not tensor.isfinite().all():
            raise NonFiniteError("a weight" if part == WEIGHT else "the optimiser's state")
        return tensor

    def _stepped(self) -> list[torch.Tensor]:
        """Return the tensors that Adam updates."""
        return list(self.parameters.values())

    def _start_moments(self, steps: int) -> None:
        for tensor in self._stepped():
            count = torch.tensor(float(steps), device=tensor.device)
            zeros = {part: torch.zeros_like(tensor) for part in MOMENTS}
            self._optimizer.state[tensor] = {"step": count, **zeros}

    def _write(self, name: str, part: str, value: torch.Tensor) -> None:
        self.read(name, part).copy_(value)

    def _publish_weights(self) -> None:
        """Make the model compute with the weights that were written."""
