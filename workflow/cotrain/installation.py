"""Where cotrain is installed, and how to add to that installation."""

import shlex
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def bundle() -> Path:
    """Return the Snakefile's folder: inside the package for a wheel, or else the checkout."""
    return _PACKAGE / "bundle" if _is_wheel() else _PACKAGE.parents[1]


def install_command(extra: str = "") -> str:
    """Return the command that installs the tested versions beside this very cotrain."""
    extras = f"[{extra}]" if extra else ""
    target = [f"cotrain{extras}"] if _is_wheel() else ["-e", f"{bundle()}{extras}"]
    pins = str(bundle() / "constraints.txt")
    return shlex.join([sys.executable, "-m", "pip", "install", "-c", pins, *target])


def _is_wheel() -> bool:
    return (_PACKAGE / "bundle").is_dir()
