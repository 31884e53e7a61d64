"""The API as OpenAPI describes it. The routes read their bodies themselves, to limit them."""

from typing import Any

from pydantic import BaseModel, Field

from scenepipe import __version__
from scenepipe.serve.limits import Limits

FILE = {"type": "string", "format": "binary"}
PREDICTIONS = [
    {
        "file_path": "a.jpg",
        "predicted": "cat",
        "confidence": 0.97,
        "probabilities": {"cat": 0.97, "dog": 0.03},
        "labels": ["cat"],
        "unfamiliar": False,
    },
    {"file_path": "b.jpg", "error": "empty file"},
]
HEALTH = {
    "status": "ok",
    "token_required": False,
    "classes": ["cat", "dog"],
    "task": "single",
    "sha256": "9f86d081...",
    "version": __version__,
}


class Prediction(BaseModel):
    file_path: str | None = Field(description="The file's name in the form, or null for a body.")
    predicted: str = Field(
        description="The predicted class. A multi-label model's labels are joined by commas."
    )
    confidence: float = Field(
        description="Its probability. A multi-label model decides each label as present or "
        "absent, and this is the lowest probability among those decisions."
    )
    review: bool | None = Field(
        None, description="Only with min_confidence: whether it is unsure or unfamiliar."
    )
    probabilities: dict[str, float] = Field(description="For each class.")
    labels: list[str] = Field(description="One, or any number from a multi-label model.")
    unfamiliar: bool = Field(
        description="Whether the image is out of distribution (OOD): unlike the training images."
    )


class BadImage(BaseModel):
    file_path: str | None = Field(description="As in a prediction.")
    error: str = Field(description="Why this image has no prediction.")


class Refusal(BaseModel):
    error: str = Field(description="Why the whole request was refused, and the way out.")


class Health(BaseModel):
    status: str = Field(description="Always ok.")
    token_required: bool = Field(description="If so, only a request with it gets the rest.")
    classes: list[str] | None = Field(None, description="In the model's order.")
    task: str | None = Field(None, description="single, or multi for multi-label.")
    sha256: str | None = Field(None, description="The checksum of the model's file.")
    version: str | None = Field(None, description="The release of scenepipe that serves it.")


def example(reply: Any) -> dict[int | str, Any]:
    return {200: {"content": {"application/json": {"example": reply}}}}


def images_body(many: bool) -> dict[str, Any]:
    field = {"type": "array", "items": FILE} if many else FILE
    form = {"type": "object", "properties": {"file": field}, "required": ["file"]}
    content = {
        "multipart/form-data": {"schema": form},
        "application/octet-stream": {"schema": FILE},
    }
    return {"requestBody": {"required": True, "content": content}}


def refusals(limits: Limits, files: int, queued: int, model: Any) -> dict[int | str, Any]:
    reasons = {
        400: "The request holds no image, or its form is damaged or has a field other than file.",
        401: "The server requires a token, and it is missing or wrong.",
        408: f"The upload paused for {limits.pause_seconds} s, or took over "
        f"{limits.upload_seconds} s.",
        413: f"The body is over {limits.body_mb} MB, the number of files is over {files}, or "
        f"every image takes more memory than a PNG of {limits.megapixels} megapixels.",
        422: "No image can be read, or a parameter is wrong, unknown or repeated.",
        503: f"The queue is full, at {queued} images or {limits.held_mb} MB. Try again after "
        "the seconds in Retry-After.",
    }
    return {status: {"description": text, "model": model} for status, text in reasons.items()}
