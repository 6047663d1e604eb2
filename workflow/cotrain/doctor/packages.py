"""Installed software, against the project's requirements and the study's needs."""

import os
import platform
import shutil
import sys
import tomllib
from collections.abc import Iterable, Iterator
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cotrain.config.training import Compute
from cotrain.doctor.findings import Finding, first_line
from cotrain.engines.nvidia import gpus_are_hidden
from cotrain.errors import UserError
from cotrain.installation import bundle, install_command
from cotrain.pipeline.slurm_plugin import PLUGIN

GPU_PYTHON = (3, 13)  # on older ones the gpu extra cannot be resolved


def check_requirements() -> Iterator[Finding]:
    yield Finding("ok", f"Python {platform.python_version()} at {sys.executable}")
    # SLURM's plugin is checked with SLURM, since nothing else needs it.
    required = [r for r in _requirements() if r.name.replace("-", "_") != PLUGIN]
    unmet = [text for requirement in required if (text := _unmet(requirement))]
    for text in unmet:
        yield Finding("problem", text, install_command())
    if not unmet:
        shown = ", ".join(f"{name} {_version(name)}" for name in ("torch", "transformers", "trl"))
        yield Finding("ok", f"all {len(required)} required packages: {shown}, ...")
    if untested := list(_untested(requirement.name for requirement in required)):
        yield Finding("warning", f"untested versions: {', '.join(untested)}", install_command())


def check_engines(compute: Compute, on_gpu: bool) -> Iterator[Finding]:
    """Check the engines. `on_gpu` says that the study asks for GPUs, and that there are some."""
    if compute.sampler == "vllm" or (compute.sampler == "auto" and on_gpu):
        otherwise = "; or set compute.sampler to transformers"
        yield from _check_extra("vllm", "gpu", f"compute.sampler is {compute.sampler}", otherwise)
        yield from _check_build_tools()
    if compute.sharding != "none":
        yield from _check_extra("deepspeed", "deepspeed", f"compute.sharding is {compute.sharding}")
    if on_gpu:
        yield from _check_c_compiler()
        flash = _version("flash-attn")
        without = "flash-attn is not installed; it is optional, and torch's attention is used"
        yield Finding("ok", f"flash-attn {flash}") if flash else Finding("note", without)


def check_torch(on_gpu: bool, gpus_here: bool) -> Iterator[Finding]:
    try:
        import torch
    except (ImportError, OSError) as error:
        yield Finding("problem", f"torch does not load: {first_line(error)}", install_command())
        return
    cuda = torch.version.cuda
    if cuda is None and on_gpu:
        fix = "start from a new environment; see docs/installing.md"
        yield Finding("problem", "torch is a CPU build, so jobs would leave their GPUs idle", fix)
    elif on_gpu and gpus_here:
        yield _try_gpu(f"torch is built for CUDA {cuda}")
    elif on_gpu:
        needed = f"nvidia-smi on the compute nodes must show CUDA {str(cuda).partition('.')[0]}"
        yield Finding("note", f"torch is built for CUDA {cuda}, so {needed} or later")
    else:
        yield Finding("ok", f"torch is built for {f'CUDA {cuda}' if cuda else 'the CPU'}")


def _try_gpu(build: str) -> Finding:
    from cotrain.engines.devices import check_gpu

    if gpus_are_hidden():
        return Finding("problem", "CUDA_VISIBLE_DEVICES hides this machine's GPUs", "unset it")
    try:
        check_gpu()
    except UserError as error:
        return Finding("problem", str(error), "see docs/installing.md")
    return Finding("ok", f"{build}, and computes on this machine's GPU")


def _check_extra(name: str, extra: str, reason: str, otherwise: str = "") -> Iterator[Finding]:
    requirement = next(r for r in _requirements(extra) if r.name == name)
    if text := _unmet(requirement):
        yield Finding("problem", f"{reason}, and {text}", _cure(extra) + otherwise)
        return
    # pip lets a later install break an earlier one, and these fail only once they run.
    theirs = _applicable(metadata.requires(name) or [])
    if clashes := [text for wanted in theirs if (text := _unmet(wanted))]:
        yield Finding("problem", f"for {name}, {'; '.join(clashes)}", _cure(extra))
    elif untested := list(_untested([name])):
        yield Finding("warning", f"untested version: {untested[0]}", _cure(extra))
    else:
        yield Finding("ok", f"{name} {_version(name)}")


def _cure(extra: str) -> str:
    if extra == "gpu" and sys.version_info < GPU_PYTHON:
        return "install cotrain[gpu] under Python 3.13, as docs/installing.md shows"
    return install_command(extra)


def _check_build_tools() -> Iterator[Finding]:
    """Look on PATH for the tools with which vLLM compiles kernels on first use."""
    compiler = (os.environ.get("CXX") or "c++").split()[0]
    if missing := [tool for tool in (compiler, "ninja") if not shutil.which(tool)]:
        yield Finding(
            "warning",
            f"not on PATH, though vLLM compiles kernels on first use: {', '.join(missing)}",
            "activate the environment; that of environment.yml includes a compiler",
        )


def _check_c_compiler() -> Iterator[Finding]:
    """Look for a C compiler as Triton does, which builds the kernels of TRL's SFT loss on CUDA."""
    candidates = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    if not any(map(shutil.which, candidates)):
        yield Finding(
            "warning",
            f"not on PATH, though SFT on a GPU compiles Triton kernels: {' or '.join(candidates)}",
            "activate the environment; that of environment.yml includes a compiler",
        )


def _requirements(extra: str = "") -> list[Requirement]:
    # Not the installed metadata, which is stale in a checkout that has been updated since.
    project = tomllib.loads((bundle() / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return _applicable(
        project["optional-dependencies"][extra] if extra else project["dependencies"]
    )


def _applicable(lines: Iterable[str]) -> list[Requirement]:
    parsed = (Requirement(line) for line in lines if line and not line.startswith("#"))
    return [r for r in parsed if r.marker is None or r.marker.evaluate({"extra": ""})]


def _untested(names: Iterable[str]) -> Iterator[str]:
    lines = (bundle() / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = {canonicalize_name(pin.name): pin.specifier for pin in _applicable(lines)}
    for name in names:
        version, pin = _version(name), pins.get(canonicalize_name(name))
        if version and pin and not pin.contains(version, prereleases=True):
            yield f"{name} {version} (tested: {str(pin).removeprefix('==')})"


def _unmet(requirement: Requirement) -> str | None:
    version = _version(requirement.name)
    if version is None:
        return f"{requirement.name} is not installed"
    if not requirement.specifier.contains(version, prereleases=True):
        return f"{requirement.name} is {version}, but must be {requirement.specifier}"
    return None


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
