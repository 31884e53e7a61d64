"""The server's routes, whose docstrings are the text of /docs, and the token that guards them."""

import hmac
import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from jinja2 import Environment, FileSystemLoader

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.parallel import cores
from scenepipe.serve import schema
from scenepipe.serve.service import Answer, Service
from scenepipe.serve.traffic import RETRY, BodyReader, WorkQueue
from scenepipe.web.app import Json, web_app

VARIABLE = "SCENEPIPE_TOKEN"
HERE = Path(__file__).parent
Top = Annotated[int | None, Query(ge=1, description="Give only this many likeliest classes.")]
MinConfidence = Annotated[
    float | None, Query(ge=0, le=1, description="Mark less confident images for review.")
]
ClassName = Annotated[
    str | None, Query(alias="class", description="By default the answer. An unknown one gets 400.")
]


@dataclass(frozen=True)
class Token:
    secret: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        if VARIABLE not in os.environ:
            return cls()
        # An empty one is a secret that failed to arrive, and must not open the server to all.
        if not re.fullmatch("[!-~]+", secret := os.environ[VARIABLE].strip()):
            raise ScenepipeError(
                f"{VARIABLE} is empty, or has spaces or signs outside ASCII. Set it to the output "
                "of `openssl rand -hex 32`, or unset it to serve without a token."
            )
        return cls(secret)

    @property
    def required(self) -> bool:
        return self.secret is not None

    def admits(self, request: Request) -> bool:
        if self.secret is None:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(), self.secret.encode())
        return matches and scheme.lower() == "bearer"

    def check(self, request: Request) -> None:
        if not self.admits(request):
            message = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def create_app(service: Service, token: Token, any_host: bool = False) -> FastAPI:
    app = web_app(HERE / "static", any_host, title="scenepipe", openapi_url="/openapi.json")
    limits, bodies = service.limits, BodyReader(service.limits)
    predictions = WorkQueue(cores(), limits.queued_images)
    heat_maps = WorkQueue(1, limits.queued_heat_maps)  # Each costs dozens of predictions.
    bearer = [Depends(HTTPBearer(auto_error=False))] if token.required else []  # For OpenAPI.

    @app.post(
        "/predict",
        dependencies=bearer,
        response_model=list[schema.Prediction | schema.BadImage],
        response_description="A Prediction or a BadImage for each image, in their order.",
        responses=schema.example(schema.PREDICTIONS)
        | schema.refusals(
            limits, limits.files, limits.queued_images, schema.Refusal | list[schema.BadImage]
        ),
        openapi_extra=schema.images_body(many=True),
    )
    async def predict(
        request: Request, top: Top = None, min_confidence: MinConfidence = None
    ) -> Response:
        """Classifies images: one or many as the form field "file", or one as the whole body.

        The answer is always a list. A bad image does not fail the others. If all are bad, the
        list comes with the status 413 or 422.
        """
        token.check(request)
        _check_parameters(request, "top", "min_confidence")
        predictions.capacity.check(1)
        async with bodies.uploads(request, limits.files) as uploads:
            alone = len(uploads) == 1 and predictions.capacity.free == limits.queued_images
            work = partial(service.predict, top=top, min_confidence=min_confidence, alone=alone)
            return _listed(await predictions.map(work, uploads, request))

    @app.post(
        "/explain",
        dependencies=bearer,
        response_class=Response,
        response_description="A PNG. The header X-Verdict repeats the sentence in it.",
        responses={200: {"content": {"image/png": {}}}}
        | schema.refusals(limits, 1, limits.queued_heat_maps, schema.Refusal),
        openapi_extra=schema.images_body(many=False),
    )
    async def explain(request: Request, class_name: ClassName = None) -> Response:
        """Draws a heat map of one image, which is sent as for /predict."""
        token.check(request)
        _check_parameters(request, "class")
        heat_maps.capacity.check(1)
        work = partial(service.explain, class_name=class_name)
        async with bodies.uploads(request, 1) as uploads:
            [drawing] = await heat_maps.map(work, uploads, request)
        return Response(drawing.png, headers={"X-Verdict": drawing.verdict}, media_type="image/png")

    @app.head("/health", include_in_schema=False)
    @app.get(
        "/health",
        response_model=schema.Health,
        response_description="See Health.",
        responses=schema.example(schema.HEALTH),
    )
    async def health(request: Request) -> Response:
        """Says which model is served. It waits in no queue, and answers without the token too."""
        facts = service.facts if token.admits(request) else {}
        return Json({"status": "ok", "token_required": token.required, **facts})

    templates = Environment(loader=FileSystemLoader(HERE), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"sort_keys": False}

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        facts = {"api": app.openapi(), "token": token.required}
        return HTMLResponse(templates.get_template("docs.html").render(facts))

    return app


def _check_parameters(request: Request, *known: str) -> None:
    """FastAPI would ignore a mistyped parameter, and take the last of a repeated one."""
    given = [name for name, _ in request.query_params.multi_items()]
    if unknown := [name for name in given if name not in known]:
        message = f"Unknown parameter: {some(unknown)}. {request.url.path} takes {some(known)}."
        raise HTTPException(422, message)
    if repeated := [name for name in known if given.count(name) > 1]:
        raise HTTPException(422, f"Give {some(repeated)} only once.")


def _listed(answers: list[Answer]) -> Response:
    statuses = {answer.status for answer in answers}
    status = 200 if 200 in statuses else max(statuses)
    return Json([answer.record for answer in answers], status, RETRY if status == 503 else None)
