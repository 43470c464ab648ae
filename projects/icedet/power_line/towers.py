"""A line's towers, read from CSV, KML or GeoJSON, and the nearest one to a position."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from defusedxml import ElementTree
from pyproj import Geod

from icedet.core.errors import IcedetError
from icedet.power_line.fix import is_position

WGS84 = Geod(ellps="WGS84")

# Column headings as _heading() reduces them, most telling first.
_NAMES = (
    *("tower", "towername", "towerid", "towerno", "towernumber", "name", "structure"),
    *("structureid", "structureno", "structurenumber", "pylon", "pole", "mast", "杆塔号", "杆塔"),
    *("塔号", "杆塔名称", "杆塔编号", "名称", "编号", "label", "id", "number", "no", "ref"),
)
_LATITUDES = ("latitude", "lat", "lattitude", "纬度", "y")
_LONGITUDES = ("longitude", "lon", "long", "lng", "longtitude", "经度", "x")
_TOTALS = ("total", "sum", "grandtotal", "合计")
_QUALIFIERS = re.compile(
    r"\([^()]*\)|\[[^\[\]]*\]|（[^（）]*）|gps|wgs.?84|decimal|deg(rees)?|_dd\b"
)
_ANGLE = re.compile(
    r"([NSEW]?) ?([-+]?)(\d+(?:\.\d*)?|\.\d+)"
    r"(?:(?: ?[°º:] ?| )(\d+(?:\.\d*)?)(?:(?: ?['′’:] ?| )(\d+(?:\.\d*)?))?)?"
    r" ?[°º'′’\"″”]{0,2} ?([NSEW]?)"
)


class Tower(NamedTuple):
    name: str
    lat: float
    lon: float


class Towers:
    def __init__(self, towers: Iterable[Tower]) -> None:
        self.towers = list(towers)
        self._directions = _directions(*np.array([tower[1:] for tower in self.towers]).T)

    def nearest(self, lat: float, lon: float) -> tuple[Tower, float]:
        """Return the nearest tower and its distance on the ellipsoid in metres."""
        closeness = self._directions @ _directions(lat, lon)
        # A sphere ranks towers almost as the ellipsoid does, so only its best few are measured.
        few = [self.towers[i] for i in np.argpartition(-closeness, min(3, len(closeness) - 1))[:4]]
        distance_m, tower = min((WGS84.inv(lon, lat, t.lon, t.lat)[2], t) for t in few)
        return tower, distance_m


def _directions(lat: Any, lon: Any) -> np.ndarray:
    lat, lon = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def read_towers(path: Path) -> Towers:
    """Read the named points of a CSV, KML, KMZ or GeoJSON file, in WGS 84 degrees."""
    readers = {
        **dict.fromkeys((".csv", ".tsv", ".txt"), _from_csv),
        **dict.fromkeys((".kml", ".kmz"), _from_kml),
        **dict.fromkeys((".geojson", ".json"), _from_geojson),
    }
    if path.suffix.lower() not in readers:
        raise IcedetError(f"{path}: not a tower file. Save it as CSV, KML, KMZ or GeoJSON.")
    towers = []
    try:
        for place, name, lat_text, lon_text in readers[path.suffix.lower()](path):
            lat, lon = _degrees(str(lat_text), "NS"), _degrees(str(lon_text), "EW")
            if not is_position(lat, lon):
                raise IcedetError(
                    f"{path}: {place} has latitude {lat_text!r} and longitude {lon_text!r}. Give"
                    " WGS 84 degrees such as 47.3769 or 47°22'37\"N, in the right columns."
                )
            towers.append(Tower(" ".join(name.split()) or place, lat, lon))
    except UnicodeDecodeError as error:
        raise IcedetError(
            f'{path}: not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from error
    except (ValueError, SyntaxError, csv.Error, zipfile.BadZipFile) as error:
        raise IcedetError(f"{path}: cannot be read: {error}. Export the towers again.") from error
    if not towers:
        raise IcedetError(f"{path}: holds no towers. Give each tower as a point with a name.")
    return Towers(towers)


def _degrees(text: str, hemispheres: str) -> float:
    """Read decimal degrees, or degrees, minutes and seconds. Anything else is NaN."""
    text = " ".join(text.upper().replace(",", ".").replace("−", "-").lstrip("'").split())
    if re.fullmatch(r"[-+]?\d(\.\d+)?E[-+]\d+", text):
        return float(text)
    if not (found := _ANGLE.fullmatch(text)):
        return np.nan
    before, sign, degrees, minutes, seconds, after = found.groups("0")
    letter = before + after
    if letter not in ("", *hemispheres) or max(float(minutes), float(seconds)) > 60:
        return np.nan
    value = float(degrees) + float(minutes) / 60 + float(seconds) / 3600
    return -value if sign == "-" or letter == hemispheres[1] else value


def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", _QUALIFIERS.sub("", text.lower()))


def _column(headings: Sequence[str], wanted: Sequence[str]) -> int | None:
    reduced = [_heading(heading) for heading in headings]
    return next((reduced.index(name) for name in wanted if name in reduced), None)


def _from_csv(path: Path) -> Iterator[tuple[str, str, str, str]]:
    """Find the header, below any title and with any separator, and yield the rows under it."""
    text = path.read_text(encoding="utf-8-sig")
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for _, header in zip(range(50), rows, strict=False):
            lat, lon = _column(header, _LATITUDES), _column(header, _LONGITUDES)
            if lat is None or lon is None:
                continue
            name = _column(header, _NAMES)
            if name is None:
                others = (
                    i for i, cell in enumerate(header) if cell.strip() and i not in (lat, lon)
                )
                name = next(others, None)
            for row in rows:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise IcedetError(
                        f"{path}: line {rows.line_num} has more cells than the header. Put quotes"
                        f" around values that hold {separator!r}."
                    )
                cells = [cell.strip() for cell in row] + [""] * len(header)
                if any(cells) and row != header and not (len(row) == 1 and row[0].startswith("#")):
                    label = "" if name is None else cells[name]
                    if _heading(label) not in _TOTALS:
                        yield f"line {rows.line_num}", label, cells[lat], cells[lon]
            return
    raise IcedetError(
        f"{path}: has no latitude and longitude columns. Start it with a header such as"
        " name,lat,lon."
    )


def _name(properties: dict[str, Any]) -> str:
    values = {key: value for key, value in properties.items() if value not in (None, "")}
    column = _column(list(values), _NAMES)
    return "" if column is None else str(list(values.values())[column])


def _from_kml(path: Path) -> Iterator[tuple[str, str, str, str]]:
    if path.suffix.lower() == ".kmz":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith(".kml")]
            content = archive.read(names[0]) if names else b"<kml/>"
    else:
        content = path.read_bytes()
    for number, mark in enumerate(ElementTree.fromstring(content).iterfind(".//{*}Placemark"), 1):
        fields = mark.findall(".//{*}SimpleData") + mark.findall(".//{*}Data")
        data = {field.get("name", ""): field.findtext("{*}value", field.text) for field in fields}
        for point in mark.iterfind(".//{*}Point/{*}coordinates"):
            lon, lat, *_ = f"{point.text or ''},".split(",")
            yield f"placemark {number}", mark.findtext("{*}name") or _name(data), lat, lon


def _from_geojson(path: Path) -> Iterator[tuple[str, str, str, str]]:
    content = json.loads(path.read_text(encoding="utf-8-sig"))
    try:
        for number, feature in enumerate(content.get("features", [content]), 1):
            geometry = feature.get("geometry") or {}
            name = _name(feature.get("properties") or {}) or str(feature.get("id", ""))
            if geometry.get("type") in ("Point", "MultiPoint"):
                points = geometry["coordinates"]
                for lon, lat, *_ in [points] if geometry["type"] == "Point" else points:
                    yield f"feature {number}", name, lat, lon
    except (AttributeError, KeyError, TypeError) as error:
        raise IcedetError(
            f"{path}: not GeoJSON. Expected a FeatureCollection of points."
        ) from error
