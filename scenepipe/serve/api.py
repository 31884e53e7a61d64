"""The server's routes. Their docstrings are the text of /docs."""

from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from jinja2 import Environment, FileSystemLoader

from scenepipe.core.parallel import cores
from scenepipe.serve import schema
from scenepipe.serve.service import Answer, Service
from scenepipe.serve.tokens import Token
from scenepipe.serve.traffic import RETRY, Intake, Lane
from scenepipe.web.answers import Json
from scenepipe.web.app import web_app

HERE = Path(__file__).parent
Top = Annotated[int | None, Query(ge=1, description="Give only this many likeliest classes.")]
MinConfidence = Annotated[
    float | None, Query(ge=0, le=1, description="Mark less confident images for review.")
]
ClassName = Annotated[
    str | None, Query(alias="class", description="By default the answer. An unknown one gets 400.")
]


def create_app(service: Service, token: Token, any_host: bool = False) -> FastAPI:
    app = web_app(HERE / "static", any_host, title="scenepipe", openapi_url="/openapi.json")
    limits, intake = service.limits, Intake(service.limits)
    predictions = Lane(cores(), limits.queued_images)
    heat_maps = Lane(1, limits.queued_heat_maps)  # Each costs dozens of predictions.
    bearer = [Depends(HTTPBearer(auto_error=False))] if token.required else []  # For OpenAPI.

    @app.post(
        "/predict",
        dependencies=bearer,
        response_model=list[schema.Prediction | schema.BadImage],
        response_description="A Prediction or a BadImage for each image, in their order.",
        responses=schema.refusals(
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
        predictions.room.check(1)
        async with intake.uploads(request, limits.files) as uploads:
            alone = len(uploads) == 1 and predictions.room.free == limits.queued_images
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
        heat_maps.room.check(1)
        work = partial(service.explain, class_name=class_name)
        async with intake.uploads(request, 1) as uploads:
            [drawing] = await heat_maps.map(work, uploads, request)
        return Response(drawing.png, headers={"X-Verdict": drawing.verdict}, media_type="image/png")

    @app.head("/health", include_in_schema=False)
    @app.get("/health", response_model=schema.Health, response_description="See Health.")
    async def health(request: Request) -> Response:
        """Says which model is served. It waits in no queue, and answers without the token too."""
        facts = service.facts if token.admits(request) else {}
        return Json({"status": "ok", "token_required": token.required, **facts})

    templates = Environment(loader=FileSystemLoader(HERE), autoescape=True)

    @app.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> Response:
        facts = {"api": app.openapi(), "root": request.base_url, "token": token.required}
        return HTMLResponse(templates.get_template("docs.html").render(facts))

    return app


def _listed(answers: list[Answer]) -> Response:
    statuses = {answer.status for answer in answers}
    status = 200 if 200 in statuses else max(statuses)
    return Json([answer.record for answer in answers], status, RETRY if status == 503 else None)
