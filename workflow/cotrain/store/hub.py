"""A hub model's name means one commit for as long as the store lives.

Otherwise a push to the hub could change a run's base weights, or its KL reference, between rounds.
"""

from pathlib import Path

from cotrain.errors import UserError
from cotrain.store.atomic import read_json, write_json
from cotrain.store.digests import digest_of


def pinned_commit(store: Path, model: str, revision: str | None) -> str:
    pin = store / "hub" / f"{digest_of([model, revision])[:20]}.json"
    if not pin.exists():
        write_json(pin, {"model": model, "revision": revision, "commit": _commit(model, revision)})
    return read_json(pin)["commit"]


def _commit(model: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:  # a download, since unlike a query it is answered from the cache when offline
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except (OSError, ValueError) as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"model: {model} is no folder, and the hub did not provide it ({cause})"
        ) from error
