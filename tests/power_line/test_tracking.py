import cv2
import numpy as np
import pytest

from icedet.core.detections import Detections
from icedet.power_line.motion import CameraMotion
from icedet.power_line.tracking import MEMORY_S, Tracker

SIZE = (640, 360)


def shift(x=0, y=0):
    return np.array([[1, 0, x], [0, 1, y]], float)


def follow(steps):
    """Number the tracks of each step's (motion, boxes[, labels]) at 5 frames a second."""
    tracker, numbers, result = Tracker(), {None: None}, []
    for index, (motion, boxes, *labels) in enumerate(steps):
        labels = labels[0] if labels else [0] * len(boxes)
        found = Detections(np.array(boxes), [0.9] * len(boxes), labels, ("a", "b"))
        tracks = tracker.update(found, motion, SIZE, index / 5)
        result.append([numbers.setdefault(track, len(numbers)) for track in tracks])
    return result


def box(x, y=100, width=40, height=12):
    return (x, y, x + width, y + height)


def test_the_camera_moves_further_than_the_spacing_of_equal_objects():
    steps = [(shift(-70), [box(400 - 70 * i), box(470 - 70 * i)]) for i in range(5)]
    assert follow(steps) == [[1, 2]] * 5


def test_a_near_object_slides_past_a_still_background_and_is_missed_on_the_way():
    steps = [(shift(), [] if i in (3, 4, 5) else [box(560 - 60 * i)]) for i in range(9)]
    assert {number for numbers in follow(steps) for number in numbers} == {1}


def test_an_object_leaves_the_view_and_the_camera_turns_back():
    away, back = [(shift(-100), [])] * 8, [(shift(100), [])] * 7
    assert follow([(None, [box(50)]), *away, *back, (shift(100), [box(50)])])[-1] == [1]


def test_the_next_object_in_the_same_part_of_the_frame_is_new():
    assert follow([(None, [box(50)]), *[(shift(-100), [])] * 8, (shift(), [box(50)])])[-1] == [2]


def test_an_object_enters_as_a_sliver():
    steps = [(shift(-90), [(630 - 90 * i, 100, min(640, 830 - 90 * i), 120)]) for i in range(5)]
    assert follow(steps) == [[1]] * 5


def test_a_cut_ends_every_track():
    assert follow([(None, [box(50)]), (None, [box(50)])]) == [[1], [2]]


def test_a_change_of_class_is_the_same_object_but_a_part_of_another_class_is_not():
    whole, part = box(50, width=200, height=60), box(80, width=70, height=50)
    steps = [(None, [whole], [0]), (shift(), [whole], [1]), (shift(), [whole], [0])]
    assert follow([*steps, (shift(), [part], [1])]) == [[1], [1], [1], [2]]


@pytest.mark.parametrize("second", [box(50, width=100), box(90, width=200)])
def test_a_second_box_on_an_object_starts_no_track(second):
    assert follow([(None, [box(50, width=200), second])]) == [[1, None]]


def test_near_objects_keep_their_tracks_when_the_drone_speeds_up():
    flown = [0, 20, 40, 60, 130, 230, 330]
    steps = [(shift(), [box(500 - x), box(420 - x, 200, 70), box(560 - x, 280, 25)]) for x in flown]
    assert follow(steps) == [[1, 2, 3]] * len(flown)


def test_old_tracks_are_forgotten():
    tracker, found = Tracker(), Detections([box(300)], [0.9], [0], ("a",))
    for index in range(200):
        tracker.update(found, shift(-400), SIZE, index / 5)
    assert MEMORY_S * 5 <= len(tracker.tracks) <= MEMORY_S * 5 + 1


@pytest.mark.parametrize(
    ("x", "roll_deg", "zoom", "gain"),
    [(30, 0, 1, 1), (-200, 0, 1, 1), (10, 3, 1.06, 1), (30, 0, 1, 0.7)],
)
def test_camera_motion(scene, x, roll_deg, zoom, gain):
    wide = cv2.resize(scene(640, 360, red=()), (1280, 720))
    true = cv2.getRotationMatrix2D((320, 180), roll_deg, zoom) + shift(x) - shift()
    first = shift(-320, -180)
    camera = CameraMotion()
    assert camera.update(cv2.warpAffine(wide, first, SIZE)) is None
    second = cv2.warpAffine(wide, true @ np.vstack([first, (0, 0, 1)]), SIZE)
    motion = camera.update((second * gain).astype(np.uint8))
    assert motion @ (300, 100, 1) == pytest.approx(true @ (300, 100, 1), abs=1.5)


def test_a_cut_is_noticed_and_fog_is_not_one(scene):
    camera = CameraMotion()
    assert [camera.update(scene(red=(), seed=seed)) for seed in range(6)] == [None] * 6
    fog = np.random.default_rng(0).integers(178, 183, (2, 180, 320, 3), np.uint8)
    camera.update(fog[0])
    assert np.array_equal(camera.update(fog[1]), shift())


@pytest.mark.parametrize(("speed", "ground_share"), [(0.5, 1), (0.5, 0.1)])
def test_generated_flights_report_each_object_once(tmp_path, flights, speed, ground_share):
    flight = flights.generated_flight(7, (320, 180), 12, 5, speed, ground_share)
    flights.write_video(tmp_path / "a.mp4", flight.frames(), flight.size, flight.rate)
    counts = flights.count_reports(flight, tmp_path / "a.mp4", None)
    assert counts["seen"] >= 20
    assert counts["once"] >= 0.9 * counts["seen"]


def test_pans_across_real_photos_report_each_object_once(tmp_path, flights, real_data):
    flight = flights.panned_flight(real_data / "powerline", "val", 8, size=(320, 180), rate=5)
    flights.write_video(tmp_path / "a.mp4", flight.frames(), flight.size, flight.rate)
    counts = flights.count_reports(flight, tmp_path / "a.mp4", None)
    assert counts["seen"] >= 10
    assert counts["once"] >= 0.9 * counts["seen"]
