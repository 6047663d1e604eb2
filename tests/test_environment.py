"""pyproject.toml, the constraints files and environment.yml agree with each other."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from ruamel.yaml import YAML

from studies import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
ENVIRONMENT = YAML(typ="safe").load(ROOT / "environment.yml")
GPU_PYTHON = next(
    line.removeprefix("python=")
    for line in ENVIRONMENT["dependencies"]
    if str(line).startswith("python=")
)
CONDA_PINS = dict(line.split("=") for line in ENVIRONMENT["dependencies"][:-1] if "=" in line)
SOURCE_ONLY = ("deepspeed", "rouge-score", "connection-pool")  # none needs a compiler to install


def applicable(lines, python):
    parsed = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return [r for r in parsed if not r.marker or r.marker.evaluate({"python_version": python})]


def versions(text, python):
    pins = applicable(text.splitlines(), python)
    found = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins}
    assert len(found) == len(pins), "a package is pinned twice"
    return found


def pinned(python):
    return versions((ROOT / "constraints.txt").read_text(), python)


def resolve_gpu_extra(python, *options):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--extra", "gpu"]
    command += ["--extra", "tools"]
    command += ["--python-version", python, "--python-platform", "x86_64-manylinux_2_28"]
    command += ["--native-tls", "--no-annotate", "--no-header", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=1500)


@pytest.mark.parametrize(
    ("python", "extras"),
    [
        ("3.11", ["tools", "deepspeed", "retrieval", "tensorboard", "wandb"]),
        (GPU_PYTHON, ["tools", "deepspeed", "gpu"]),
    ],
)
def test_every_requirement_has_a_pin_that_meets_it(python, extras):
    lines = PROJECT["dependencies"] + [
        line for extra in extras for line in PROJECT["optional-dependencies"][extra]
    ]
    pins = pinned(python)
    for requirement in applicable(lines, python):
        if requirement.name != PROJECT["name"]:
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_lowest_pins_are_the_declared_bounds():
    pins = versions((ROOT / "constraints-lowest.txt").read_text(), "3.11")
    extras = PROJECT["optional-dependencies"]
    lines = PROJECT["dependencies"] + extras["deepspeed"] + extras["retrieval"]
    above = set()
    for requirement in applicable(lines, "3.11"):
        (bound,) = (part.version for part in requirement.specifier if part.operator == ">=")
        pin = Version(pins[canonicalize_name(requirement.name)])
        assert pin in requirement.specifier
        above |= {requirement.name} if pin != Version(bound) else set()
    assert above == {"numpy"}  # SLURM's plugin needs a later one than we do


def test_the_conda_environment_installs_the_gpu_extra_at_the_pins():
    assert ENVIRONMENT["channels"] == ["conda-forge", "nodefaults"]
    from_pip = ENVIRONMENT["dependencies"][-1]["pip"]
    assert from_pip == ["--constraint constraints.txt", "--editable .[gpu,tools]"]
    assert CONDA_PINS["llguidance"] == pinned(GPU_PYTHON)["llguidance"], "pip would replace it"


@pytest.mark.slow
def test_the_gpu_extra_resolves_to_the_pins_with_wheels_for_glibc_2_28():
    not_as_wheels = [f"--no-binary={name}" for name in (*SOURCE_ONLY, *CONDA_PINS)]
    options = ["--constraint", "constraints.txt", "--only-binary=:all:", *not_as_wheels]
    done = resolve_gpu_extra(GPU_PYTHON, *options)
    assert done.returncode == 0, done.stderr
    resolved = versions(done.stdout, GPU_PYTHON)
    expected = {"vllm": "0.32.0", "torch": "2.13.0", "deepspeed": "0.20.3", "faiss-gpu": "1.15.1"}
    assert expected.items() <= resolved.items()
    assert dict(resolved.items() - pinned(GPU_PYTHON).items()) == {}, "these have no pin"
    (cuda,) = (line for line in ENVIRONMENT["dependencies"] if "cuda-version=" in line)
    assert resolved["nvidia-cuda-runtime"].startswith(cuda.removeprefix("cuda-version=") + ".")


@pytest.mark.slow
def test_an_older_python_is_refused_and_not_given_an_ancient_vllm():
    done = resolve_gpu_extra("3.12")
    assert done.returncode != 0 and "numpy" in done.stderr, done.stdout
