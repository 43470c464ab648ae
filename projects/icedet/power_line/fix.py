"""Where the drone was, and when."""

from dataclasses import dataclass
from datetime import datetime


def is_position(lat: float, lon: float) -> bool:
    """Tell whether these are degrees on Earth, other than the 0, 0 written before the first fix."""
    return abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)


@dataclass(frozen=True, slots=True)
class Fix:
    """What the drone recorded with one picture. Any of it may be missing.

    Attributes:
        time: The drone's clock, with a time zone only if the file gives one.
        position: WGS 84 (latitude, longitude) in degrees.
        altitude_m: Above sea level.
        height_m: Above the take-off point.
        heading_deg: Where the camera points, clockwise from north.
        pitch_deg: The camera's tilt. -90 looks straight down.
    """

    time: datetime | None = None
    position: tuple[float, float] | None = None
    altitude_m: float | None = None
    height_m: float | None = None
    heading_deg: float | None = None
    pitch_deg: float | None = None
