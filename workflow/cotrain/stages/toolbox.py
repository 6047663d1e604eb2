"""The tools that a job's roles can call. Only the leading rank has them."""

import logging
import runpy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from cotrain import sandbox
from cotrain.core.play import DICTATE, Tool
from cotrain.core.problem import Problem
from cotrain.engines.codec import Codec
from cotrain.environments.calls import ENVIRONMENT
from cotrain.environments.pool import EnvironmentPool
from cotrain.errors import UserError
from cotrain.methods.searching import SEARCH, TOKEN_ENDS
from cotrain.pipeline.environment_specs import EnvironmentSpec
from cotrain.pipeline.specs import PYTHON_TOOL, Toolbox, UserTool
from cotrain.retrieval.access import open_retriever, titles_of
from cotrain.retrieval.identity import noting_server
from cotrain.stages.context import Context
from cotrain.store.reads import watch

log = logging.getLogger(__name__)


@contextmanager
def open_tools(
    toolbox: Toolbox | None, context: Context, codec_of: Callable[[str], Codec]
) -> Iterator[Mapping[str, Tool]]:
    """`codec_of` takes a role."""
    with ExitStack() as stack:
        toolbox = toolbox or Toolbox(search=None)
        tools = _tools(toolbox, context, codec_of, stack) if context.team.leads else {}
        context.team.wait()  # a large index takes longer to load than NCCL would wait
        yield tools


def _tools(
    toolbox: Toolbox, context: Context, codec_of: Callable[[str], Codec], stack: ExitStack
) -> dict[str, Tool]:
    codec_of = cache(codec_of)
    tools: dict[str, Tool] = {
        SEARCH: lambda queries: [[] for _ in queries],
        TOKEN_ENDS: lambda batch: [codec_of(role).cuts(text) for role, text in batch],
        DICTATE: dictation(codec_of),
        **{name: _load(name, tool, context) for name, tool in toolbox.user_tools.items()},
    }
    if toolbox.search:
        retriever = open_retriever(toolbox.search, context.plan, context.team.local_size)
        search, settings = stack.enter_context(retriever).search, context.plan.retrieval
        tools[SEARCH] = noting_server(search, settings.url) if settings and settings.url else search
    if limits := toolbox.sandbox:
        tools[PYTHON_TOOL] = lambda scripts: [[sandbox.run_script(s, limits)] for s in scripts]
    if toolbox.environment:
        tools[ENVIRONMENT] = stack.enter_context(open_environments(toolbox.environment, context))
    return tools


def dictation(codec_of: Callable[[str], Codec]) -> Tool:
    return lambda batch: [codec_of(role).dictate(request, text) for role, request, text in batch]


def open_environments(spec: EnvironmentSpec, context: Context) -> EnvironmentPool:
    locate, workers = context.plan.path, context.compute.environments
    return EnvironmentPool(spec.target(locate), spec.arguments(locate), **workers.model_dump())


def supporting_titles(
    toolbox: Toolbox, context: Context, problems: Sequence[Problem]
) -> dict[str, str]:
    ids = {name for problem in problems for name in problem.supporting_ids}
    titles = titles_of(toolbox.search, context.plan, ids) if toolbox.search else {}
    if unknown := len(ids) - len(titles):
        log.warning(
            "%d of %d supporting ids have no title, so no demonstration searches for them; "
            "only a local corpus with those ids can tell",
            unknown,
            len(ids),
        )
    return titles


def _load(name: str, tool: UserTool, context: Context) -> Tool:
    watch(file := str(context.plan.path(tool.file)))
    function = runpy.run_path(file)[tool.function]
    return lambda arguments: list(map(partial(_documents, name, function), arguments))


def _documents(name: str, function: Callable[[str], Any], argument: str) -> Sequence[str]:
    """An exception stops the job, since a broken tool would quietly spoil the rewards."""
    result = function(argument)
    documents = [result] if isinstance(result, str) else result
    if not isinstance(documents, list | tuple) or not all(isinstance(d, str) for d in documents):
        raise UserError(
            f"tools.{name}: it must return a text or a list of texts, not {result!r:.60}"
        )
    return documents
