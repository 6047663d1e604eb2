"""The system calls that a program is denied, as a filter for the kernel."""

import errno
import platform
import struct
import sys

# The numbers on x86-64 and on ARM64.
DENIED = {
    # RLIMIT_NPROC does not bind root, and each new process would have limits of its own.
    "clone": (56, 220),
    "clone3": (435, 435),
    "fork": (57, None),
    "vfork": (58, None),
    "io_uring_setup": (425, 425),
    # It could cancel the signal that ends it with its parent.
    "prctl": (157, 167),
    # Memory that RLIMIT_AS does not count.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "mq_open": (240, 180),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
    # What namespaces do not separate: some socket families, and the user's keyring.
    "socket": (41, 198),
    "add_key": (248, 217),
    "keyctl": (250, 219),
    "request_key": (249, 218),
    # Other processes, and parts of the kernel that no exercise needs.
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "setns": (308, 268),
    "unshare": (272, 97),
    "userfaultfd": (323, 282),
}
# Each machine's column above, and the kernel's name for its calling convention.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_OFFSET, _CONVENTION_OFFSET = 0, 4
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_FIRST_X32_CALL = 0x40000000


def call_filter() -> bytes | None:
    """Build a classic BPF program, or None on a machine whose numbers are not listed."""
    if sys.platform != "linux" or platform.machine() not in MACHINES:
        return None
    column, convention = MACHINES[platform.machine()]
    refuse = (_RETURN, 0, 0, _REFUSE)
    # A step is (operation, steps to skip if true, steps to skip if false, operand).
    # The 32-bit conventions number their calls differently, so they are refused whole.
    steps = [(_LOAD, 0, 0, _CONVENTION_OFFSET), (_IF_EQUAL, 1, 0, convention), refuse]
    steps += [(_LOAD, 0, 0, _NUMBER_OFFSET), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), refuse]
    for numbers in DENIED.values():
        if (number := numbers[column]) is not None:
            steps += [(_IF_EQUAL, 0, 1, number), refuse]
    steps.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *step) for step in steps)
