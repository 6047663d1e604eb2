"""The one way to transformers' `Auto` classes. A model's own code runs only if the study allows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pickle import UnpicklingError
from typing import Any

from safetensors import SafetensorError

from cotrain.core.weights import Weights
from cotrain.errors import UserError


def load_pretrained(auto_class: Any, weights: Weights, **options: Any) -> Any:
    load = partial(auto_class.from_pretrained, weights.base, revision=weights.revision, **options)
    return _preferring_library_code(load, weights)


def without_tensors(config: Any, weights: Weights) -> Any:
    """Build the causal model's modules and shapes, which take no memory."""
    import torch
    from transformers import AutoModelForCausalLM

    with torch.device("meta"):
        build = partial(AutoModelForCausalLM.from_config, config)
        return _preferring_library_code(build, weights, code_revision=weights.revision)


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except UnpicklingError:  # torch's own message advises turning its check off
        raise UserError(
            f"cannot load the model {name}: its pickled weights are damaged, or hold more than "
            "tensors and so could run code; use a copy in the safetensors format"
        ) from None
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise UserError(f"cannot load the model {name}: {error}") from error


def _preferring_library_code(load: Callable[..., Any], weights: Weights, **if_own: Any) -> Any:
    """Try the library's code first, so that trusting a model's own changes no key or result."""
    with loading(weights.base):
        try:
            return load(trust_remote_code=False)
        except ValueError as error:
            if "trust_remote_code" not in str(error):
                raise
        if not weights.trust_remote_code:
            raise UserError(
                f"the model {weights.base} needs to run Python code of its own; if you have read "
                "and trust that code, set compute.trust_remote_code: true in a study file"
            )
        return load(trust_remote_code=True, **if_own)
