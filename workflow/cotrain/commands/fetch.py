"""Download all that a study's jobs would, so that they can run without a network."""

from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download

from cotrain.config.data import HUB_PREFIX
from cotrain.console.text import log_to_terminal
from cotrain.core.weights import Weights
from cotrain.data import downloads
from cotrain.data.catalogue import CATALOGUE
from cotrain.errors import UserError
from cotrain.pipeline.keys import find
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.reconcile import outdated
from cotrain.pipeline.retrieval_specs import Published
from cotrain.pipeline.specs import DataSpec

_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja", "*.py")


def fetch(plan: Plan) -> None:
    log_to_terminal()
    folder, pending = plan.store / "downloads", outdated(plan)
    specs = [job.spec() for job in plan.jobs.values()]
    bases = {ref.model_copy(update={"adapter": None}) for s in specs for ref in s.hub_models()}
    models = set(map(plan.weights, bases))
    for weights in sorted(models, key=str):
        print(f"model {weights.base}: {_fetch_model(weights)}", flush=True)
    unprepared = [spec for spec in specs if spec.key() in pending]
    files = {
        (p.name, part) for p in find(Published, unprepared) for part in CATALOGUE[p.name].files
    }
    for spec in find(DataSpec, unprepared):
        source = spec.settings.source
        if source.startswith(HUB_PREFIX) and "source" not in spec.files:
            from cotrain.data.hub import load_hub  # datasets takes seconds to import

            load_hub(spec.settings, folder)
            print(f"data {source}: {folder / 'hub'}", flush=True)
        elif source in CATALOGUE:
            files |= {(source, part) for part in CATALOGUE[source].parts(bool(spec.training))}
    for name, part in sorted(files):
        print(f"data {name}: {downloads.fetch(name, part, folder)}", flush=True)
    print(f"{plan.study} has all that it needs. Where jobs have no network, set HF_HUB_OFFLINE=1.")


def _fetch_model(weights: Weights) -> Path:
    """Download the files that transformers reads; a repository may hold the weights twice."""
    try:
        names = HfApi().list_repo_files(weights.base, revision=weights.revision)
        top = [name for name in names if "/" not in name]
        has_safetensors = any(fnmatch(name, "model*.safetensors") for name in top)
        kinds = (*_SMALL_FILES, "model*.safetensors" if has_safetensors else "pytorch_model*.bin")
        wanted = [name for name in top if any(fnmatch(name, kind) for kind in kinds)]
        folder = snapshot_download(weights.base, revision=weights.revision, allow_patterns=wanted)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"cannot fetch the model {weights.base} ({cause})") from error
    return Path(folder)
