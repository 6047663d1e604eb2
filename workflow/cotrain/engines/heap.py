"""Settings of glibc's allocator, for processes that keep their tensors in the host's memory."""

import ctypes
import os
import platform
import sys

# Aligning a tensor leaves scraps on both its sides. A thread's cache holds on to those, so freed
# neighbours cannot merge, and the heap grows with each layer. Only a new process can switch it off.
WITHOUT_THREAD_CACHE = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}


def restart_without_thread_cache() -> None:
    """Run this program anew with that setting, unless it has it or the user's own."""
    if not WITHOUT_THREAD_CACHE.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, os.environ | WITHOUT_THREAD_CACHE)


def keep_freed_memory() -> None:
    """Stop glibc from handing freed tensors to the kernel, which each step would fault in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def release_freed_memory() -> None:
    """Hand freed memory back, for when the tensors to come do not fit its gaps."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
