"""`cotrain serve-retriever`: build the index as a study would, in the same store, and serve it."""

import logging
import socket
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cotrain.config.credentials import read_key
from cotrain.config.retrieval import Retrieval
from cotrain.config.validation import validate
from cotrain.errors import UserError, missing_extra
from cotrain.pipeline.plan import Plan, plan_without_study
from cotrain.pipeline.plan_retrieval import plan_search
from cotrain.pipeline.reconcile import reconcile
from cotrain.pipeline.retrieval_specs import LocalSearch
from cotrain.retrieval.protocol import PATH
from cotrain.runtime.indexes import open_searcher
from cotrain.runtime.runner import quieten_libraries, run_job

STUDY = "serve-retriever"  # the folder of its manifests

log = logging.getLogger("cotrain")


def serve(
    options: Mapping[str, Any],
    results_dir: Path,
    host: str,
    port: int,
    token_env: str | None,
    gpu: bool,
) -> None:
    """Serve an index. `options` are keys of a study's `retrieval` section."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("serve-retriever", "retrieval")
    import uvicorn

    from cotrain.retrieval.server import make_app

    quieten_libraries()
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    settings = validate(Retrieval, options, "retrieval")
    token = read_key(token_env, "--token-env")
    if gpu:
        _check_gpu(settings)
    with _bound(host, port) as listener:  # now, so that a taken port shows before hours of work
        plan, search = build(settings, results_dir)
        with open_searcher(search, plan, gpu) as searcher:
            listener.listen()
            address = f"[{host}]" if ":" in host else host
            url = f"http://{address}:{listener.getsockname()[1]}{PATH}"
            log.info("serving %d passages at %s", len(searcher.corpus), url)
            if not token and not listener.getsockname()[0].startswith(("127.", "::1")):
                log.warning("anyone who reaches this port can search; --token-env prevents that")
            config = uvicorn.Config(make_app(searcher, token), log_level="warning")
            uvicorn.Server(config).run([listener])


def build(settings: Retrieval, results_dir: Path) -> tuple[Plan, LocalSearch]:
    """Run those of the index's jobs whose results are not in the store."""
    plan, search = plan_alone(settings, results_dir)
    plan.freeze()  # so that `cotrain clean` spares the index
    for job in reconcile(plan):
        log.info("%s: %s", job.rule, job.label)
        run_job(plan, job)
    return plan, search


def plan_alone(settings: Retrieval, results_dir: Path) -> tuple[Plan, LocalSearch]:
    plan = plan_without_study(STUDY, results_dir.expanduser(), settings)
    search = plan_search(plan, settings, [Path.cwd()]).local
    assert search is not None
    return plan, search


def _bound(host: str, port: int) -> socket.socket:
    """Bind without listening, so that clients are refused, and retry, while the index loads."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # A reply's header and body are two writes, and the second would wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise UserError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def _check_gpu(settings: Retrieval) -> None:
    if settings.method == "bm25":
        raise UserError("--gpu: only for --method dense")
    if not find_spec("faiss"):
        raise missing_extra("--gpu", "gpu")
    import faiss

    if not faiss.get_num_gpus():
        raise UserError("--gpu: faiss finds no GPU; it needs one, and faiss-gpu from the gpu extra")
