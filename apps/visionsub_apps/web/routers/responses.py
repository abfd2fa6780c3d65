"""The response types that several routers share."""

from fastapi import Response


class JpegResponse(Response):
    media_type = "image/jpeg"
