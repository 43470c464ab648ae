from datetime import datetime, timedelta, timezone

import PIL
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from icedet.power_line.exif import read_photo_fix
from icedet.power_line.fix import Fix

PLACE = {GPS.GPSLatitude: (33.0, 30.0, 36.0), GPS.GPSLongitude: (70.0, 15.0, 0.0)}


def fix_of(path, gps=None, details=None, **options):
    exif = Image.Exif()
    exif[IFD.GPSInfo], exif[IFD.Exif] = gps or {}, details or {}
    Image.new("RGB", (8, 8)).save(path, exif=exif.tobytes(), **options)
    return read_photo_fix(path)


@pytest.mark.parametrize(
    ("north", "east", "position"),
    [("N", "E", (33.51, 70.25)), ("S", "E", (-33.51, 70.25)), ("S", "W", (-33.51, -70.25))],
)
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_hemispheres(tmp_path, name, north, east, position):
    gps = {**PLACE, GPS.GPSLatitudeRef: north, GPS.GPSLongitudeRef: east}
    assert fix_of(tmp_path / name, gps).position == pytest.approx(position)


def test_time_altitude_and_direction(tmp_path):
    gps = {GPS.GPSAltitude: 12.5, GPS.GPSAltitudeRef: b"\x01", GPS.GPSImgDirection: 270.0}
    details = {Base.DateTimeOriginal: "2024:01:15 14:30:22", Base.OffsetTimeOriginal: "-03:00"}
    time = datetime(2024, 1, 15, 14, 30, 22, tzinfo=timezone(timedelta(hours=-3)))
    assert fix_of(tmp_path / "a.jpg", gps, details) == Fix(time, None, -12.5, None, 270)


@pytest.mark.parametrize("form", ['drone-dji:{0}="{1}" ', "<drone-dji:{0}>{1}</drone-dji:{0}>"])
@pytest.mark.parametrize("longitude", ["GpsLongitude", "GpsLongtitude"])
def test_dji_xmp(tmp_path, form, longitude):
    fields = {
        "GpsLatitude": "-33.5100001", longitude: "-70.25", "AbsoluteAltitude": "+812.40",
        "RelativeAltitude": "+40.1", "GimbalYawDegree": "-90.5", "GimbalPitchDegree": "-30",
    }  # fmt: skip
    xmp = "".join(form.format(*field) for field in fields.items()).encode()
    fix = fix_of(tmp_path / "a.jpg", PLACE, xmp=xmp)
    assert fix == Fix(None, (-33.5100001, -70.25), 812.4, 40.1, -90.5, -30)


@pytest.mark.parametrize("value", [0.0, IFDRational(0, 0)])
def test_placeholders_are_not_data(tmp_path, value):
    gps = {GPS.GPSLatitude: (value,) * 3, GPS.GPSLongitude: (value,) * 3}
    if PIL.__version__ == "11.0.0" and isinstance(value, IFDRational):
        pytest.skip("this Pillow cannot write 0/0")
    assert fix_of(tmp_path / "a.jpg", gps, {Base.DateTimeOriginal: "0000:00:00 00:00:00"}) == Fix()
