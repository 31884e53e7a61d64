"""Finds the images in a request's body as it arrives, and keeps them in memory.

Starlette's own reader of forms would write them to disk, where no limit of ours counts them.
"""

import io
import logging
from collections.abc import AsyncIterator
from typing import NamedTuple

from fastapi import HTTPException
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

FIELD = b"file"
OTHER_FIELDS = 100  # Of text, such as a button's name, which are passed over.
WAYS = "Send images as the form field `file`, or one image as the whole body."

logging.getLogger("python_multipart").addHandler(logging.NullHandler())  # The client is told.


class Upload(NamedTuple):
    name: str | None  # Only ever sent back.
    data: bytes


async def uploads_in(body: AsyncIterator[bytes], content_type: str, most: int) -> list[Upload]:
    kind, options = parse_options_header(content_type)
    if kind == b"multipart/form-data":
        uploads = await _Form(most).read(body, options.get(b"boundary", b""))
    else:  # Whatever its type: curl calls any body a URL-encoded form.
        whole = io.BytesIO()
        async for chunk in body:
            whole.write(chunk)
        uploads = [Upload(None, whole.getvalue())] if whole.tell() else []
    if not uploads:
        raise HTTPException(400, f"The request holds no image. {WAYS}")
    return uploads


class _Form:
    def __init__(self, most: int) -> None:
        self._most = most
        self._uploads: list[Upload] = []
        self._headers, self._data = bytearray(), io.BytesIO()
        self._passed_over, self._complete = 0, False

    async def read(self, body: AsyncIterator[bytes], boundary: bytes) -> list[Upload]:
        try:
            parser = MultipartParser(
                boundary,
                {
                    "on_header_begin": lambda: self._headers.extend(b"\n"),
                    "on_header_field": self._add_to_headers,
                    "on_header_value": self._add_to_headers,
                    "on_part_data": self._add_to_data,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
            async for chunk in body:
                parser.write(chunk)
        except FormParserError:
            self._complete = False
        if not self._complete:
            raise HTTPException(400, f"The form is damaged or cut short. {WAYS}")
        return self._uploads

    def _add_to_headers(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]

    def _add_to_data(self, data: bytes, start: int, end: int) -> None:
        self._data.write(data[start:end])

    def _end_part(self) -> None:
        lines = bytes(self._headers).split(b"\n")
        found = (line for line in lines if line.lower().startswith(b"content-disposition"))
        _, options = parse_options_header(next(found, b""))
        field, name = options.get(b"name", b""), options.get(b"filename")
        if field == FIELD:
            self._keep(name)
        elif name or self._passed_over == OTHER_FIELDS:  # No image is dropped without a word.
            shown = field[:100].decode(errors="replace")
            raise HTTPException(400, f"The form has the unknown field `{shown}`. {WAYS}")
        else:
            self._passed_over += 1
        self._headers, self._data = bytearray(), io.BytesIO()

    def _keep(self, name: bytes | None) -> None:
        if len(self._uploads) == self._most:
            raise HTTPException(413, f"Too many files: the limit is {self._most} in a request.")
        text = None if name is None else name.decode(errors="replace")
        self._uploads.append(Upload(text, self._data.getvalue()))

    def _end(self) -> None:
        self._complete = True
