"""The name of a hub model or data set means one commit for as long as the store lives.

Otherwise a push to the hub could change a run's base weights between rounds, or give two studies
other problems under one key.
"""

import logging
from pathlib import Path

from cotrain.errors import DamagedError, UserError
from cotrain.store.digests import digest_of
from cotrain.store.formats import read_versioned, write_versioned

log = logging.getLogger(__name__)


def pinned_commit(store: Path, model: str, revision: str | None, kind: str = "model") -> str:
    """Return the commit that this store first saw. `kind` is "model" or "dataset"."""
    pin = store / "hub" / f"{digest_of([model, revision])[:20]}.json"
    try:
        return read_versioned(pin, "hub pin")["commit"]
    except FileNotFoundError:
        commit = _commit(model, revision) if kind == "model" else _data_commit(model, revision)
    except DamagedError as damage:
        commit = _only_downloaded_commit(model, kind, damage)
    write_versioned(pin, "hub pin", {"model": model, "revision": revision, "commit": commit})
    return commit


def _only_downloaded_commit(model: str, kind: str, damage: DamagedError) -> str:
    """Return the one commit in the cache. The hub may have moved on, so it is not asked."""
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    cached = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=model, repo_type=kind))
    commits = [snapshot.name for snapshot in cached.glob("snapshots/*")]
    if len(commits) != 1:
        raise UserError(
            f"{damage}. It said which commit of {model} this store uses. Delete it to use the "
            "hub's present one, or name the earlier one as its `revision`"
        )
    log.warning("%s; pinning %s to %s, its only downloaded commit", damage, model, commits[0])
    return commits[0]


def _commit(model: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:  # a download, since unlike a query it is answered from the cache when offline
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except (OSError, ValueError) as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"model: {model} is no folder, and the hub did not provide it ({cause}); "
            "for jobs without a network, run `cotrain fetch` where there is one"
        ) from error


def _data_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import dataset_info

    return str(dataset_info(name, revision=revision).sha)
