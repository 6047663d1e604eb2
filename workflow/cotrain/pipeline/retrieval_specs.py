"""The specs of the rules that lead from a corpus to an index."""

from cotrain.config.base import Section


class SearchSpec(Section):
    """What a job's searches depend on."""
