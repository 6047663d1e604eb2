"""The command that starts this interpreter with nothing around it but its standard library."""

import re
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

SCRATCH = "/tmp"
SCRATCH_BYTES = 16 << 20
# The interpreter's real prefix may be under the user's home, and may hold much else.
PREFIX = "/python"
VARIABLES = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "TZ": "UTC"}
# Modules for screens, terminals and networks. Their many libraries would slow every start.
_USELESS = ("_tkinter", "_curses", "readline", "nis", "_dbm", "_gdbm", "_test")
_LDD_LINE = re.compile(r"^\t(?:(.+) => )?(/.+) \(0x", re.MULTILINE)


def interpreter() -> Path:
    """Return the real interpreter, behind any virtual environment."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def command(bwrap: str, filter_descriptor: int) -> list[str]:
    """Return the command, which the interpreter's arguments are to follow."""
    variables = VARIABLES | {
        "HOME": SCRATCH,
        "PYTHONHOME": PREFIX,
        "LD_LIBRARY_PATH": f"{PREFIX}/lib",
        "LD_ORIGIN_PATH": f"{PREFIX}/bin",  # which the loader would otherwise read from /proc
    }
    return [
        bwrap,
        *("--unshare-all", "--die-with-parent", "--new-session", "--hostname", "sandbox"),
        # Its own init would be orphaned by every run, and many containers reap no orphans.
        "--as-pid-1",
        *("--cap-drop", "ALL", "--seccomp", str(filter_descriptor)),
        *(word for pair in variables.items() for word in ("--setenv", *pair)),
        # There is no /dev, because root owns the real devices and could change their modes.
        *_python_mounts(),
        *("--size", str(SCRATCH_BYTES), "--tmpfs", SCRATCH, "--chdir", SCRATCH),
        *("--remount-ro", "/"),
        f"{PREFIX}/bin/python",
    ]


@cache
def _python_mounts() -> tuple[str, ...]:
    library = Path(sysconfig.get_path("stdlib"))
    inside = f"{PREFIX}/{sys.platlibdir}/{library.name}"
    extensions = sorted(library.glob("lib-dynload/*.so"))
    binaries = [interpreter(), *(e for e in extensions if not e.name.startswith(_USELESS))]
    sources = {f"{PREFIX}/bin/python": str(interpreter()), inside: str(library)}
    sources |= _shared_libraries(binaries)
    mounts = [word for place, source in sources.items() for word in ("--ro-bind", source, place)]
    if (library / "site-packages").is_dir():
        packages = f"{inside}/site-packages"
        mounts += ["--tmpfs", packages, "--remount-ro", packages]
    return tuple(mounts)


def _shared_libraries(binaries: list[Path]) -> dict[str, str]:
    """Return each library's place in the sandbox, and its file."""
    # ldd fails on a static interpreter, which needs nothing. The probe finds any real gap.
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    sources: dict[str, str] = {}
    for name, file in _LDD_LINE.findall(listing):
        needed = Path(name or file)
        is_loader = needed.is_absolute() and needed.name.startswith("ld")
        sources.setdefault(str(needed) if is_loader else f"{PREFIX}/lib/{needed.name}", file)
    return sources
