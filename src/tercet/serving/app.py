"""The HTTP routes: reading a request within its limits, and writing the answer or the error."""

import asyncio
import base64
import hashlib
import re
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from pydantic.json_schema import models_json_schema
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from tercet import __version__
from tercet.console import warn
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.keywords import with_keywords
from tercet.serving import shapes
from tercet.serving.access import BODY_SECONDS, Access, Limits, Refusal
from tercet.serving.api_page import api_page
from tercet.serving.batcher import Batcher, Metrics
from tercet.serving.corpus_watcher import CorpusWatcher
from tercet.serving.examples import examples
from tercet.serving.search import SearchHit, SearchRequest, search, watch
from tercet.serving.service import Call, describe
from tercet.serving.watcher import RuleWatcher

Endpoint = Callable[[Request], Awaitable[Response]]
Predictions = list[shapes.Prediction]
Vectors = list[list[float]]
Ranks = list[shapes.Rank] | shapes.RankedDocuments
# Each route's body, its answer, what makes the one from the other, and its summary.
ROUTES: dict[str, tuple[type[shapes.Body], Any, Callable[[Call, Any], Awaitable[Any]], str]] = {
    "/predict": (shapes.PredictRequest, Predictions | list[Predictions], Call.predict, "Labels and scores, best first"),
    "/": (
        shapes.ClassifyRequest,
        list[Predictions] | Vectors,
        Call.classify,
        "For InferenceClient: labels, or vectors",
    ),
    "/embed": (shapes.EmbedRequest, Vectors, Call.embed, "One vector for each text"),
    "/v1/embeddings": (shapes.EmbeddingsRequest, shapes.Embeddings, Call.embeddings, "The same, for OpenAI's clients"),
    "/rerank": (shapes.RerankRequest, Ranks, Call.rerank, "Texts in order of their match with a query"),
    "/search": (SearchRequest, list[SearchHit], search, "The best texts of the served corpus for a query"),
}
# Other paths of the same routes. Cohere's clients put their version first.
ALIASES = {"/rerank": ["/v1/rerank", "/v2/rerank"]}
ERRORS = {401: "No API key, or a wrong one", 413: "Over a limit", 422: "A bad request", 429: "The queue is full"}
ERROR_TYPES = {429: "Overloaded", 500: "Backend"}
OPENAI_TYPES = {429: "rate_limit_error", 500: "server_error"}
ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 429: {"Retry-After": "1"}}


class App(FastAPI):
    """Hands a POST straight to its endpoint. FastAPI's layers take longer than a static model, and add nothing here."""

    posts: dict[str, Endpoint]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self.posts.get(scope["path"]) if scope.get("method") == "POST" else None
        if endpoint is None:
            await super().__call__(scope, receive, send)
        else:
            response = await endpoint(Request(scope, receive))
            await response(scope, receive, send)


def create_app(
    model: Model, limits: Limits, access: Access, task: str | None = None, corpus: CorpusWatcher | None = None
) -> FastAPI:
    """`task` answers the requests that name none, and `corpus` is what `/search` ranks."""
    metrics = Metrics()
    rules = RuleWatcher(model)
    model.warn_if_unproven(model.tasks)
    batcher = Batcher(model.predictor, limits.max_queue, metrics)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        await batcher.warm_up()
        if corpus:
            watch(corpus, batcher)
        yield
        if corpus:
            corpus.stop()
        batcher.close()

    def answering(body: type[shapes.Body], method: Callable[[Call, Any], Awaitable[Any]]) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            asked = _parse(body, await _read(request, limits.max_body_bytes))
            if asked.task is None:
                asked.task = request.query_params.get("task", task) if request.scope["query_string"] else task
            rules.refresh()
            call = Call(model, batcher, limits, request.is_disconnected, corpus)
            answer = await method(call, asked)
            return _json(answer, headers={"X-Truncated": str(call.truncated), "X-Abstained": str(call.abstained)})

        return endpoint

    async def get_info(request: Request) -> Response:
        rules.refresh()
        return _json(describe(model, limits, task) | {"corpus": corpus and corpus.describe()})

    async def get_metrics(request: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app = App(title="Tercet", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.posts = {}
    app.exception_handler(HTTPException)(_no_route)
    keyed: dict[str, Any] = {"security": [{"key": []}]} if access.key else {}
    for path, (body, answer, method, summary) in ROUTES.items():
        shape = shapes.OpenAIErrorResponse if _is_openai(path) else shapes.ErrorResponse
        errors = {_status(path, code): {"model": shape, "description": why} for code, why in ERRORS.items()}
        # Bodies are read and parsed here, and not by FastAPI, so that their size is checked first.
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{body.__name__}"}}}
        extra = {"requestBody": {"required": True, "content": content}, **keyed}
        documented: dict[str, Any] = {"summary": summary, "response_model": answer, "responses": errors}
        add = app.post(path, name=method.__name__, openapi_extra=extra, **documented)
        endpoint = add(_guarded(answering(body, method), path, access, metrics))
        app.posts |= dict.fromkeys([path, *ALIASES.get(path, [])], endpoint)
    plain = {
        "/info": (get_info, "The tasks, their labels, and the limits"),
        "/metrics": (get_metrics, "For Prometheus"),
    }
    for path, (endpoint, summary) in plain.items():
        app.get(path, name=path[1:], summary=summary, openapi_extra=keyed)(_guarded(endpoint, path, access, metrics))
    _add_open_routes(app, access, partial(examples, model, task, searches=corpus is not None))
    _add_schemas(app)
    return app


def _add_open_routes(app: FastAPI, access: Access, bodies: Callable[[bool], dict[str, Any]]) -> None:
    """Routes that need no key. Without one they tell only the shape of the model's requests, and none of its names."""
    page = files("tercet.serving").joinpath("page.html").read_text("utf-8")
    script = re.findall(r"<script>(.*)</script>", page, re.DOTALL)[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; connect-src 'self'"
    headers = {"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}

    @app.get("/", include_in_schema=False)
    async def try_a_text() -> Response:
        return HTMLResponse(page, headers=headers)

    @app.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> Response:
        url = str(request.base_url).rstrip("/")
        return HTMLResponse(api_page(app.openapi(), url, bodies(access.admits(request.headers))), headers=headers)

    @app.get("/health", summary="200, once the model is ready")
    async def health() -> Response:
        return _json({"status": "ok"})


def _add_schemas(app: FastAPI) -> None:
    bodies: Any = [(body, "validation") for body, *_ in ROUTES.values()]
    spec = app.openapi()
    spec["components"]["schemas"] |= models_json_schema(bodies, ref_template="#/components/schemas/{model}")[1]["$defs"]
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    app.openapi = lambda: spec  # type: ignore[method-assign]


def _guarded(endpoint: Endpoint, path: str, access: Access, metrics: Metrics) -> Endpoint:
    """The endpoint behind the key, counted, and with every failure turned into an answer."""
    seconds = metrics.seconds.labels(path)
    requests = cache(partial(metrics.requests.labels, path))

    async def guarded(request: Request) -> Response:
        began = time.perf_counter()
        try:
            access.check_request(request.headers)
            response = await endpoint(request)
        except Refusal as refusal:
            response = _error(path, refusal.status, str(refusal))
        except TercetError as mistake:
            response = _error(path, 422, with_keywords(str(mistake)))  # a request has fields, and no options
        except Exception as error:
            # Not the error's message, which may quote the text.
            warn(f"{path} failed with {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}")
            response = _error(path, 500, "The model failed on this request. See the server's log.")
        seconds.observe(time.perf_counter() - began)
        requests(response.status_code).inc()
        return response

    return guarded


async def _read(request: Request, most: int) -> bytearray:
    body = bytearray()
    size = int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(BODY_SECONDS):
            more = size <= most
            while more:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                more = message.get("more_body", False) and len(body) <= most
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    if max(size, len(body)) > most:
        raise Refusal(413, f"The body is over the limit of {most:,} bytes. Split the request.")
    return body


def _parse(shape: type[shapes.Body], body: bytearray) -> shapes.Body:
    """Pydantic's parser also refuses bad UTF-8, lone surrogates and deep nesting."""
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
    if not problem["loc"]:
        raise TercetError(f"The body must be a JSON object, in UTF-8. {problem['msg']}.")
    if (name := str(problem["loc"][0])) in ("inputs", "input"):
        raise TercetError(f'"{name}" is missing or misshapen. Give: {shape.model_fields[name].description}')
    raise TercetError(f"Bad field {'.'.join(map(str, problem['loc']))!r}: {problem['msg']}.")


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(value if isinstance(value, bytes) else to_json(value), status, headers, "application/json")


def _is_openai(path: str) -> bool:
    return path.startswith("/v1/") and path not in ALIASES["/rerank"]


def _status(path: str, status: int) -> int:
    return 400 if status == 422 and _is_openai(path) else status


def _error(path: str, status: int, message: str, headers: Any = None) -> Response:
    body: Any = {"error": message, "error_type": ERROR_TYPES.get(status, "Validation")}
    if _is_openai(path):
        error_type = OPENAI_TYPES.get(status, "invalid_request_error")
        code = "invalid_api_key" if status == 401 else None
        body = {"error": shapes.OpenAIError(message=message, type=error_type, code=code)}
    return _json(body, _status(path, status), headers or ERROR_HEADERS.get(status))


async def _no_route(request: Request, error: HTTPException) -> Response:
    problem = f"This route does not take {request.method}" if error.status_code == 405 else "There is no such route"
    return _error(request.url.path, error.status_code, f"{problem}. /docs lists them.", error.headers)
