"""Train several LLM roles together with RL.

The study file and the command line are the interface. The modules in here may change.
"""

from importlib.metadata import version

__version__ = version("cotrain")
__all__ = ["__version__"]
