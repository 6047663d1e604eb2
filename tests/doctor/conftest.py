import pytest


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Empties PATH, and returns a function that puts a command with a fixed answer on it."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)

    def add(name, output="", status=0):
        stream = 2 if status else 1
        (folder / name).write_text(f"#!/bin/sh\necho '{output}' >&{stream}\nexit {status}\n")
        (folder / name).chmod(0o755)

    return add


@pytest.fixture
def cluster(command):
    """Returns a function that makes SLURM's commands exist, and sinfo print these lines."""

    def install(*lines, status=0):
        for name in ("sbatch", "squeue", "srun", "scancel"):
            command(name, "the doctor must not run this", status=1)
        command("which")  # SLURM's plugin calls it when imported
        command("sinfo", "\n".join(lines), status)

    return install


@pytest.fixture(scope="session")
def llama_8b(tmp_path_factory):
    """A folder with the shape of Llama 3 8B, and no weights."""
    from transformers import LlamaConfig

    folder = tmp_path_factory.mktemp("llama-8b")
    LlamaConfig(
        vocab_size=128256,
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=32,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
    ).save_pretrained(folder)
    return folder
