"""Find out once whether programs can be isolated on this machine."""

import platform
import shutil
from functools import cache

from cotrain.config.sandbox import Sandbox
from cotrain.errors import UserError
from cotrain.sandbox.process import SandboxError, start, supervise
from cotrain.sandbox.seccomp import call_filter

_INSTALL = "install bubblewrap 0.8 or newer (apt, dnf and conda-forge call it bubblewrap)"
_ALLOW = (
    "allow unprivileged user namespaces (see the sysctls user.max_user_namespaces and "
    "kernel.apparmor_restrict_unprivileged_userns, or the container's security options)"
)


def check(settings: Sandbox) -> None:
    """Refuse to go on if programs cannot be isolated, unless the user has accepted that."""
    usable_bwrap(settings)


def usable_bwrap(settings: Sandbox) -> str | None:
    """Return the path of bubblewrap, or None if programs are to run without it."""
    bwrap = shutil.which("bwrap")
    if (obstacle := _obstacle(bwrap)) is None:
        return bwrap
    if settings.unsafe:
        return None
    raise UserError(
        f"sandbox: {obstacle}. Or set the sandbox's `unsafe: true` to run model-written code "
        "without isolation, where it can read and change your files."
    )


@cache
def _obstacle(bwrap: str | None) -> str | None:
    """Return what keeps bubblewrap from running, and the cure."""
    if call_filter() is None:
        here = f"{platform.system()} on {platform.machine()}"
        return f"programs cannot be isolated under {here}; use Linux on x86-64 or ARM64"
    if bwrap is None:
        return f"bwrap is not on the PATH; {_INSTALL}"
    if shutil.which("ldd") is None:
        return "ldd is not on the PATH; install the C library's tools (libc-bin or glibc-common)"
    settings = Sandbox()
    try:
        with start("program", "run_script", {"source": ""}, settings, bwrap) as guest:
            supervise(guest, None, settings)
    except (SandboxError, OSError) as error:
        cure = _INSTALL if "option" in str(error) else f"the usual cure is to {_ALLOW}"
        return f"{error}; {cure}"
    return None
