"""Train several LLM roles together with RL.

The study file, the command line and `cotrain.api` are the interface. Other modules may change.
"""

from importlib.metadata import version

__version__ = version("cotrain")
__all__ = ["__version__"]
