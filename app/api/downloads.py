"""Replies that are files to be saved."""

from typing import Any

from fastapi import Response

_BYTES = "application/octet-stream"  # generated clients know no other type for a file


def documented_download(description: str) -> dict[int | str, dict[str, Any]]:
    content = {_BYTES: {"schema": {"type": "string", "format": "binary"}}}
    return {200: {"description": description, "content": content}}


def download(content: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=_BYTES)
