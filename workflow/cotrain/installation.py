"""Where cotrain is installed, and how to add to that installation."""

import shlex
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def bundle() -> Path:
    """The folder with the Snakefile: inside the package for a wheel, or else the checkout."""
    return _PACKAGE / "bundle" if _is_wheel() else _PACKAGE.parents[1]


def install_command(extra: str = "") -> str:
    """At the tested versions. In this Python, pip finds cotrain installed and fetches no other."""
    extras = f"[{extra}]" if extra else ""
    target = [f"cotrain{extras}"] if _is_wheel() else ["-e", f"{bundle()}{extras}"]
    pins = str(bundle() / "constraints.txt")
    return shlex.join([sys.executable, "-m", "pip", "install", "-c", pins, *target])


def _is_wheel() -> bool:
    return (_PACKAGE / "bundle").is_dir()
