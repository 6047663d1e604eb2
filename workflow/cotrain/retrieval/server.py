"""Search-R1's `POST /retrieve`.

The reply is {"result": [...]}, with a list for each query, best first. An entry is {"document":
row, "score": number}, or the bare row without `return_scores`. Requests are searched one at a time.
The status is 400 for a body that is no JSON, 401 for a wrong token, 413 for one over 8 MiB, 422 for
a wrong field or too many queries or hits, and 503 if the corpus has been rewritten.
"""

import asyncio
import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from cotrain.core.passages import Query
from cotrain.errors import UserError
from cotrain.retrieval.protocol import (
    DEFAULT_TOPK,
    MAX_BODY_BYTES,
    MAX_HITS,
    MAX_QUERIES,
    MAX_TOPK,
    PATH,
)
from cotrain.retrieval.searcher import Searcher


class Search(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")  # so that "top_k" is not ignored

    queries: Annotated[list[str], Field(max_length=MAX_QUERIES, fail_fast=True)]
    topk: Annotated[int, Field(ge=1, le=MAX_TOPK)] | None = None
    return_scores: bool = False


def make_app(searcher: Searcher, token: str | None = None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    # One search at a time: faiss uses all cores itself, and a tokenizer is not safe to share.
    worker = ThreadPoolExecutor(1)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ready"}

    @app.post(PATH)
    async def retrieve(request: Request) -> Response:
        if token:
            _authorise(request, token)
        search = _parse(await _read_body(request))
        reply = asyncio.wrap_future(worker.submit(_answer, searcher, search))
        hang_up = asyncio.ensure_future(request.receive())  # nothing else follows the body
        either: list[asyncio.Future[Any]] = [reply, hang_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        hang_up.cancel()
        if reply.cancel():  # which takes it out of the worker's queue
            raise HTTPException(400, "the client has hung up")
        try:
            return Response(reply.result(), media_type="application/json")
        except UserError as error:
            raise HTTPException(503, str(error)) from None

    return app


def _authorise(request: Request, token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
        raise HTTPException(
            401, "this server needs its bearer token", {"WWW-Authenticate": "Bearer"}
        )


async def _read_body(request: Request) -> bytearray:
    """Read a body of limited size. FastAPI's own parsing would first read one of any size."""
    too_large = HTTPException(413, f"the body is over {MAX_BODY_BYTES} bytes; send fewer queries")
    if int(request.headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body is incomplete") from None
    return body


def _parse(body: bytearray) -> Search:
    try:  # not pydantic's parser, which would refuse a whole batch for one lone surrogate
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise HTTPException(422, 'the body should be an object, such as {"queries": ["..."]}')
    try:
        search = Search.model_validate(fields)
    except ValidationError as failure:
        first = failure.errors()[0]
        where = ".".join(map(str, first["loc"]))[:100] or "the body"
        raise HTTPException(422, f"{where}: {first['msg']}") from None
    if len(search.queries) * (search.topk or DEFAULT_TOPK) > MAX_HITS:
        raise HTTPException(422, f"queries times topk is over {MAX_HITS}; send fewer queries")
    return search


def _answer(searcher: Searcher, search: Search) -> str:
    found = searcher.scored([Query(text, search.topk or DEFAULT_TOPK) for text in search.queries])
    result: list[list[Any]] = [
        [{"document": row, "score": score} if search.return_scores else row for row, score in hits]
        for hits in found
    ]
    try:
        return json.dumps({"result": result}, allow_nan=False)
    except ValueError:  # a row holds NaN or an infinity, which JSON cannot
        return json.dumps(json.loads(json.dumps({"result": result}), parse_constant=lambda _: None))
