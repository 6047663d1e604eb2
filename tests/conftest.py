import os
import shutil

import pytest
from hypothesis import settings

# Bit-identical results need equal thread counts, here and in the jobs that tests start.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _started_store(tmp_path_factory):
    from studies import plan_of, run

    results = tmp_path_factory.mktemp("started")
    run(plan_of(results), through="sft")
    return results / "store"


@pytest.fixture
def results(tmp_path, _started_store):
    """A results folder in which the smoke study's model is already trained."""
    shutil.copytree(_started_store, tmp_path / "results" / "store")
    return tmp_path / "results"


@pytest.fixture(scope="session")
def model_folder(_started_store):
    """A tiny real model that knows the format of both roles."""
    return next(_started_store.glob("train_sft/*/policy"))
