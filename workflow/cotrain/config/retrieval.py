"""What the roles can search."""

from cotrain.config.base import Section


class Retrieval(Section):
    corpus: str | None = None
