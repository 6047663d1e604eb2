"""Run one check. The suite starts this in a process of its own, which a crash may end."""

from cotrain.selftest.checks import main

if __name__ == "__main__":  # vLLM's processes import this module too
    main()
