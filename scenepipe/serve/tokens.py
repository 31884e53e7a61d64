"""The token that a server may require."""

import hmac
import os
import re
from dataclasses import dataclass, field
from typing import Self

from fastapi import HTTPException, Request

from scenepipe.core.errors import ScenepipeError

VARIABLE = "SCENEPIPE_TOKEN"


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
