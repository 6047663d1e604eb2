"""The limits on model-written programs."""

from pydantic import Field, PositiveFloat, PositiveInt

from cotrain.config.base import Section


class Sandbox(Section):
    seconds: PositiveFloat = 10
    """Processor time for one program, over all of its tests. MBPP's slowest needs about 4."""
    memory_mb: int = Field(512, ge=64)
    """Its address space, of which the interpreter takes about 20."""
    output_kb: PositiveInt = 64
    """How much it may print."""
    unsafe: bool = False
    """Where bubblewrap does not work, run programs anyway: with limits, but with your files."""
