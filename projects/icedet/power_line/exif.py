"""A photo's position, time and camera direction, from EXIF and DJI's XMP."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from icedet.power_line.fix import Fix, is_position

# Cameras write the fields as attributes; photo editors save them again as elements.
_DJI_FIELD = re.compile(rb"""drone-dji:(\w+)\s*(?:=\s*["']|>)\s*([-+]?\d+(?:\.\d*)?)\s*["'<]""")


def read_photo_fix(path: Path) -> Fix:
    """Read a photo's metadata. Fields that are absent or malformed are left empty."""
    try:
        with Image.open(path) as image:
            exif = image.getexif()
            gps, details = exif.get_ifd(IFD.GPSInfo), {**exif, **exif.get_ifd(IFD.Exif)}
            xmp = image.info.get("xmp", b"")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return Fix()  # Pillow opens fewer kinds of TIFF than read_image does.
    dji = {name.decode().lower(): float(value) for name, value in _DJI_FIELD.findall(xmp)}
    return Fix(
        time=_time(details),
        position=_dji_position(dji) or _exif_position(gps),
        altitude_m=dji.get("absolutealtitude", _exif_altitude(gps)),
        height_m=dji.get("relativealtitude"),
        heading_deg=dji.get("gimbalyawdegree", _number(gps.get(GPS.GPSImgDirection))),
        pitch_deg=dji.get("gimbalpitchdegree"),
    )


def _number(value: Any) -> float | None:
    """Return an EXIF rational, unless it is missing or the 0/0 that stands for unknown."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        if math.isfinite(number := float(value)):
            return number
    return None


def _dji_position(dji: Mapping[str, float]) -> tuple[float, float] | None:
    lat = dji.get("gpslatitude", dji.get("latitude"))
    lon = dji.get("gpslongitude", dji.get("gpslongtitude", dji.get("longitude")))
    return (lat, lon) if lat is not None and lon is not None and is_position(lat, lon) else None


def _exif_position(gps: Mapping[int, Any]) -> tuple[float, float] | None:
    lat = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), negative="S")
    lon = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), negative="W")
    return (lat, lon) if is_position(lat, lon) else None


def _degrees(parts: Any, hemisphere: Any, negative: str) -> float:
    """Join degrees, minutes and seconds; NaN if there are none."""
    numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else (parts,))]
    if not numbers or numbers[0] is None:
        return math.nan
    degrees = sum(abs(number or 0) / 60**index for index, number in enumerate(numbers[:3]))
    return -degrees if negative in str(hemisphere).upper() or numbers[0] < 0 else degrees


def _exif_altitude(gps: Mapping[int, Any]) -> float | None:
    altitude = _number(gps.get(GPS.GPSAltitude))
    below_sea_level = gps.get(GPS.GPSAltitudeRef) in (1, b"\x01")
    return -altitude if altitude and below_sea_level else altitude


def _time(details: Mapping[int, Any]) -> datetime | None:
    clock = str(details.get(Base.DateTimeOriginal) or details.get(Base.DateTime)).strip("\0 ")
    zone = str(details.get(Base.OffsetTimeOriginal, "")).strip("\0 :")
    with suppress(ValueError):
        return datetime.fromisoformat(clock.replace(":", "-", 2) + zone)
    return None
