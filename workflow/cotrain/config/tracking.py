"""Where curves are sent while a study runs. None of this is part of a cache key."""

from cotrain.config.base import Section


class Wandb(Section):
    project: str = "cotrain"
    entity: str | None = None
    """A team. The default is your account's."""


class Tracking(Section):
    tensorboard: bool = False
    """Write event files under `<results_dir>/<study>/tensorboard`."""
    wandb: Wandb | None = None
    """Log to Weights & Biases. `{}` takes the defaults."""
