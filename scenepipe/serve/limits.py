"""How much the server takes on. Together, the limits bound its memory."""

from dataclasses import dataclass

MB = 1_000_000


@dataclass(frozen=True)
class Limits:
    body_mb: int = 64
    megapixels: int = 50
    files: int = 100  # In one request.
    queued_images: int = 256
    queued_heat_maps: int = 4
    pause_seconds: float = 10  # Within an upload.
    upload_seconds: float = 120

    @property
    def held_mb(self) -> int:
        """For the bodies of all requests that are arriving, waiting or being answered."""
        return 4 * self.body_mb
