import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icedet.core.errors import IcedetError
from icedet.power_line.towers import WGS84, Tower, Towers, read_towers

EXPECTED = [("007", -33.5, -70.25), ("塔 2", 47.125, 8.5)]
KML = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Line</name><Folder>
<Placemark><name>span</name><LineString><coordinates>1,2 3,4</coordinates></LineString></Placemark>
<Placemark><name>007</name><Point><coordinates>
  -70.25,-33.5,12 </coordinates></Point></Placemark>
<Placemark><ExtendedData><SchemaData><SimpleData name="Tower_ID">塔 2</SimpleData></SchemaData>
</ExtendedData><MultiGeometry><Point><coordinates>8.5, 47.125</coordinates></Point></MultiGeometry>
</Placemark></Folder></Document></kml>"""


def feature(kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


FEATURES = [
    feature("Point", [-70.25, -33.5, 3], id=9, name="007"),
    feature("LineString", [[1, 2], [3, 4]]),
    feature("MultiPoint", [[8.5, 47.125]], name=None, TOWER="塔 2"),
]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".csv", "name,lat,lon\n007,-33.5,-70.25\n塔 2,47.125,8.5\nTotal,13.6,-61.75"),
        (".CSV", "\ufeffTower No.;Longitude;Latitude\r\n"
                 "007;-70,25;-33,5\r\n;;\r\n塔 2;8,5;47,125\r\n"),
        (".csv", "sep=;\nLine 4, winter;;\n\nid;Name;GPS Lat (°);GPS Long (°)\n"
                 "1;007;−33.5;-70.25\n2;塔 2;47.125;8.5"),
        (".csv", 'name, lat, lon,\n"007", "-33,5", "-70,25",\n塔 2 , 47.125 , 8.5,\n'),
        (".txt", "杆塔号\t纬度\t经度\n007\t33°30'00\"S\t70° 15′ W\n塔 2\tN47 7 30\t8.5°E\n"),
        (".csv", "X,Y,Standort\n-70.25,-33.5,007\n8.5,47.125,塔 2\n"),
        (".kml", KML),
        (".geojson", json.dumps({"type": "FeatureCollection", "features": FEATURES})),
    ],
)  # fmt: skip
def test_forms(tmp_path, suffix, text):
    path = tmp_path / f"towers{suffix}"
    path.write_bytes(text.encode())
    assert read_towers(path).towers == EXPECTED


def test_kmz(tmp_path):
    with zipfile.ZipFile(tmp_path / "towers.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    assert read_towers(tmp_path / "towers.kmz").towers == EXPECTED


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".csv", b"", "no latitude and longitude columns"),
        (".csv", b"T1,47.1,8.5\n", "no latitude and longitude columns"),
        (".csv", b"name,lat,lon\n", "holds no towers"),
        (".csv", b"name,lat,lon\nT1,114.3,30.5\n", "line 2 has latitude '114.3'"),
        (".csv", b"name,x,y\nT1,465000,5247000\n", "WGS 84 degrees"),
        (".csv", b"name,lat,lon\nT1,47,8\nT2,,8\n", "line 3"),
        (".csv", b"name,lat,lon\nT1,47E,8N\n", "line 2"),
        (".csv", b"name,lat,lon\nT1,47,1,8,5\n", "more cells than the header"),
        (".csv", b"name,lat,lon\nS\xfcd,47,8\n", "CSV UTF-8"),
        (".kml", b"<kml><Placemark>", "cannot be read"),
        (".kml", b'<!DOCTYPE k [<!ENTITY a "b">]><kml>&a;</kml>', "cannot be read"),
        (".kmz", b"no archive", "cannot be read"),
        (".geojson", b"[1]", "not GeoJSON"),
        (".xlsx", b"PK", "Save it as CSV"),
    ],
)
def test_refusals_name_the_file_and_cause(tmp_path, suffix, content, message):
    path = tmp_path / f"towers{suffix}"
    path.write_bytes(content)
    with pytest.raises(IcedetError, match=f"towers{suffix}.*{message}"):
        read_towers(path)


def test_distance_across_the_180th_meridian():
    towers = Towers([Tower("west", 0, 179.99), Tower("east", 0, -179.9995)])
    tower, distance_m = towers.nearest(0, 179.9995)
    # 0.001 degrees of the equator: 6378137 m * pi / 180 / 1000.
    assert (tower.name, distance_m) == ("east", pytest.approx(111.319, abs=0.001))


@given(
    st.lists(st.tuples(st.floats(-0.1, 0.1), st.floats(-0.1, 0.1)), min_size=1), st.floats(-80, 80)
)
def test_nearest_equals_measuring_every_tower(offsets, lat):
    towers = [Tower("t", lat + north, 20 + east) for north, east in offsets]
    least = min(WGS84.inv(20, lat, tower.lon, tower.lat)[2] for tower in towers)
    assert Towers(towers).nearest(lat, 20)[1] == pytest.approx(least, rel=0.007, abs=0.2)
