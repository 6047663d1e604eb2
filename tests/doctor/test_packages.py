import pytest

from cotrain.config.training import Compute
from cotrain.doctor import packages


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Returns a function that lays a package's metadata over whatever is installed."""

    def add(name, version, requires="packaging"):
        folder = tmp_path / f"{name}-{version}.dist-info"
        folder.mkdir()
        fields = f"Name: {name}\nVersion: {version}\nRequires-Dist: {requires}\n"
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\n{fields}")
        monkeypatch.syspath_prepend(tmp_path)

    return add


def at(level, findings):
    return "\n".join(str(finding) for finding in findings if finding.level == level)


def test_a_package_that_is_too_old_or_untested(install):
    assert not at("problem", packages.check_requirements())
    install("peft", "0.3.0")
    install("trl", "99.0")
    assert "peft is 0.3.0, but must be <0.23,>=0.21" in at("problem", packages.check_requirements())
    assert "trl 99.0 (tested: " in at("warning", packages.check_requirements())


@pytest.mark.parametrize(
    ("sampler", "on_gpu", "needed"),
    [
        ("auto", True, True),
        ("auto", False, False),
        ("vllm", False, True),
        ("transformers", True, False),
    ],
)
def test_vllm_is_checked_only_where_it_is_used(install, sampler, on_gpu, needed):
    install("vllm", "0.2.5")
    problems = at("problem", packages.check_engines(Compute(sampler=sampler), on_gpu))
    assert ("vllm is 0.2.5" in problems and "[gpu]" in problems) == needed


def test_an_engines_own_requirements_count(install):
    install("vllm", "0.32.0", requires="transformers<5")
    problems = at("problem", packages.check_engines(Compute(), on_gpu=True))
    assert "for vllm, transformers is 5." in problems


def test_vllm_needs_a_compiler(command, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    command("ninja")
    assert "first use: c++\n" in at("warning", packages.check_engines(Compute(), on_gpu=True))
    command("c++")
    assert "first use" not in at("warning", packages.check_engines(Compute(), on_gpu=True))


def test_sft_on_a_gpu_needs_a_c_compiler(command, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    compute = Compute(sampler="transformers")
    assert "Triton kernels: gcc or clang" in at("warning", packages.check_engines(compute, True))
    assert not at("warning", packages.check_engines(compute, on_gpu=False))
    command("clang")
    assert not at("warning", packages.check_engines(compute, on_gpu=True))


def test_a_newer_vllm_than_was_tried_is_refused(install):
    install("vllm", "0.36.0")
    assert "vllm is 0.36.0" in at("problem", packages.check_engines(Compute(), on_gpu=True))


def test_sharding_needs_deepspeed(install):
    install("deepspeed", "0.9.0")
    assert not list(packages.check_engines(Compute(), on_gpu=False))
    findings = packages.check_engines(Compute(sharding="zero2"), on_gpu=False)
    assert "[deepspeed]'" in at("problem", findings)


def test_a_cpu_build_matters_only_for_gpu_jobs(monkeypatch):
    monkeypatch.setattr("torch.version.cuda", None)
    assert "CPU build" in at("problem", packages.check_torch(on_gpu=True, gpus_here=False))
    assert not at("problem", packages.check_torch(on_gpu=False, gpus_here=False))
