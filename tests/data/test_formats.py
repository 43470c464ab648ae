import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.mask import encode

from icedet.core.errors import IcedetError
from icedet.core.sizes import SIZE_CLASSES
from icedet.data.formats import collector, folder, text
from icedet.data.labels import fingerprint, with_classes
from icedet.data.loading import load_labels
from label_sets import (
    CLASSES,
    LAYOUTS,
    SET,
    coco_content,
    contents,
    labelme_content,
    put,
    put_image,
    voc_text,
    write_set,
)

FOUR_FORMATS = ["coco", "yolo", "voc-roboflow", "labelme"]


def edit_coco(root, change, split="train"):
    path = root / "annotations" / f"{split}.json"
    content = json.loads(path.read_text())
    change(content)
    put(path, content)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_set(tmp_path, layout):
    label_set = load_labels(write_set(tmp_path, layout))
    assert label_set.classes == CLASSES
    assert contents(label_set) == SET


@pytest.mark.parametrize("ids", [(2, 1, 3), (0, 1, 2), (90, 7, 12), ("3", "2", "1")])
def test_coco_classes_match_by_name_not_id(tmp_path, ids):
    write_set(tmp_path, "coco")
    put(tmp_path / "annotations/val.json", coco_content(SET["val"], ids))
    label_set = load_labels(tmp_path)
    assert (label_set.classes, contents(label_set)) == (CLASSES, SET)


@pytest.mark.parametrize("prefix", ["images/train/", "C:\\Users\\me\\ice\\", "../images/train/"])
def test_coco_file_names_with_folders(tmp_path, prefix):
    write_set(tmp_path, "coco")
    put(tmp_path / "annotations/train.json", coco_content(SET["train"], prefix=prefix))
    assert contents(load_labels(tmp_path)) == SET


def test_roboflow_s_parent_category_and_saved_predictions_are_no_labels(tmp_path):
    write_set(tmp_path, "coco")

    def add_parent(content):
        for category in content["categories"]:
            category["supercategory"] = "ice"
        content["categories"].insert(0, {"id": 0, "name": "ice", "supercategory": "none"})

    edit_coco(tmp_path, add_parent)
    put(tmp_path / "out/predictions.json", coco_content(SET["val"]))
    label_set = load_labels(tmp_path)
    assert (label_set.classes, contents(label_set)) == (CLASSES, SET)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["images"][2].update(id=0), "'a.JPG' and 'empty.JPG' share this id"),
        (lambda c: c["images"][0].update(file_name="gone.jpg"), "image 0: 'gone.jpg' is missing"),
        (lambda c: c["images"][0].update(width=160), "states 160 x 40 px for .*a.JPG"),
        (lambda c: c["annotations"][0].update(image_id=9), "annotation 1: .* image_id 9"),
        (lambda c: c["annotations"][0].update(category_id=9), "annotation 1: .* category_id 9"),
        (lambda c: c["annotations"][0].update(bbox=[1, 2, 3]), "annotation 1: its bbox"),
        (lambda c: c["annotations"][0].update(bbox=[1, 2, 3, np.nan]), "'nan' is not a number"),
        (lambda c: c["annotations"][0].pop("bbox"), "lacks 'bbox'"),
        (lambda c: c["annotations"].append(3), "not laid out as COCO"),
        (lambda c: c["categories"][1].update(id=1), "two categories share the id 1"),
        (lambda c: c.pop("images"), "no `images` list"),
    ],
)
def test_faulty_coco_is_refused_by_name(tmp_path, change, message):
    edit_coco(write_set(tmp_path, "coco"), change)
    with pytest.raises(IcedetError, match=rf"train\.json.*{message}"):
        load_labels(tmp_path)


@pytest.mark.parametrize("layout", FOUR_FORMATS)
def test_a_missing_or_cut_off_image_is_refused_by_name(tmp_path, layout):
    image = next(write_set(tmp_path, layout).rglob("a.JPG"))
    image.write_bytes(image.read_bytes()[:-200])
    with pytest.raises(IcedetError, match=r"a\.JPG: cannot be read"):
        load_labels(tmp_path)
    image.unlink()
    with pytest.raises(IcedetError, match=r"a\.(JPG|\*)' is missing"):
        load_labels(tmp_path)


@pytest.mark.parametrize("layout", FOUR_FORMATS)
def test_a_class_that_only_val_has_is_refused(tmp_path, layout):
    write_set(tmp_path, layout, {"train": {"a": SET["train"]["a"][:1]}, "val": SET["val"]})
    with pytest.raises(IcedetError, match=r"b\.1\.JPG: val has 1 of the class 'glaze'"):
        load_labels(tmp_path)
    assert len(load_labels(tmp_path, keep_splits=False).splits["val"]) == 1


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("coco", "annotations/val.json"),
        ("voc-roboflow", "train/a.xml"),
        ("labelme", "train/a.json"),
    ],
)
@pytest.mark.parametrize("kept", [0, 30])
def test_a_cut_off_label_file_is_refused(tmp_path, layout, name, kept):
    file = write_set(tmp_path, layout) / name
    put(file, file.read_bytes()[:kept])
    with pytest.raises(IcedetError, match=f"{name}:1: not valid"):
        load_labels(tmp_path)


@pytest.mark.parametrize("layout", FOUR_FORMATS)
def test_repairs_are_counted_in_one_message(tmp_path, capsys, layout):
    boxes = [[-2, 0, 10, 42], [5, 5, 5, 9], [1, 2, 3, 4], [1, 2, 3, 4], [90, 0, 99, 9]]
    write_set(tmp_path, layout, {split: {"a": [("glaze", b) for b in boxes]} for split in SET})
    kept = contents(load_labels(tmp_path))["train"]["a"]
    assert kept == [("glaze", [0, 0, 10, 40]), ("glaze", [1, 2, 3, 4])]
    (message,) = capsys.readouterr().err.splitlines()
    assert "clipped to their image: 2; " in message
    assert "no area in their image: 4; repeated boxes dropped: 2" in message


def test_an_image_without_a_label_file_is_kept_and_counted(tmp_path, capsys):
    (write_set(tmp_path) / "labels/train/empty.txt").unlink()
    assert contents(load_labels(tmp_path)) == SET
    assert "without a label file, kept as having no objects: 1" in capsys.readouterr().err


def test_an_empty_list_of_training_images_is_refused(tmp_path):
    put(write_set(tmp_path, "yolo-cvat-darknet") / "train.txt", "")
    with pytest.raises(IcedetError, match="train split is empty"):
        load_labels(tmp_path)


def test_equal_names_in_two_folders_keep_their_own_labels(tmp_path):
    for flight, box in (("north", [1, 1, 9, 9]), ("south", [2, 2, 8, 8])):
        put_image(tmp_path / "images" / flight / "1.JPG")
        put(tmp_path / "annotations" / flight / "1.xml", voc_text("1", [("glaze", box)]))
    samples = load_labels(tmp_path).splits["train"]
    assert {s.image.parent.name: s.boxes[0, 0] for s in samples} == {"north": 1, "south": 2}


@pytest.mark.parametrize(
    ("size", "box"),
    [((40, 80), [20, 8, 36, 24]), ((80, 40), [8, 4, 24, 20])],
    ids=["labelled upright", "labelled as stored"],
)
def test_exif_orientation_6_labels_lie_on_the_upright_image(tmp_path, size, box):
    # Turning 80 x 40 clockwise takes (x, y) to (40 - y, x).
    exif = Image.Exif()
    exif[274] = 6
    put_image(tmp_path / "a.JPG", exif=exif)
    content = labelme_content("a", [("glaze", box)])
    put(tmp_path / "a.json", content | {"imageWidth": size[0], "imageHeight": size[1]})
    (sample,) = load_labels(tmp_path).splits["train"]
    assert (sample.width, sample.height, sample.boxes.tolist()) == (40, 80, [[20, 8, 36, 24]])


L_POLYGON = [8, 4, 24, 4, 24, 10, 14, 10, 14, 20, 8, 20]
L_MASK = np.zeros((40, 80), bool)
L_MASK[4:10, 8:24] = L_MASK[4:20, 8:14] = True


def plain_runs(mask):
    flat = mask.ravel(order="F")
    ends = [0, *(np.flatnonzero(np.diff(flat)) + 1), flat.size]
    return {"size": list(mask.shape), "counts": np.diff(ends).tolist()}


@pytest.mark.parametrize(
    "source", ["polygon", "runs", "plain runs", "file", "yolo", "labelme", "bitmap"]
)
def test_every_kind_of_mask_gives_the_same_pixels(tmp_path, source):
    labels = {split: {"a": SET["train"]["a"][:1], "empty": []} for split in SET}
    points = np.reshape(L_POLYGON, (-1, 2))
    if source == "yolo":
        row = "1 " + " ".join(map(str, (points / (80, 40)).flat))
        put(write_set(tmp_path, "yolo", labels) / "labels/train/a.txt", row)
    elif source in ("labelme", "bitmap"):
        shape = {"label": "mixed rime", "points": points.tolist(), "shape_type": "polygon"}
        if source == "bitmap":
            Image.fromarray(L_MASK[4:20, 8:24]).save(png := io.BytesIO(), "PNG")
            mask = base64.b64encode(png.getvalue()).decode()
            shape |= {"shape_type": "mask", "points": [[8, 4], [23, 19]], "mask": mask}
        put(write_set(tmp_path, "labelme", labels) / "train/a.json", {"shapes": [shape]})
    else:
        code = encode(np.asfortranarray(L_MASK, np.uint8))
        shapes = {
            "polygon": [L_POLYGON],
            "runs": {"size": list(L_MASK.shape), "counts": code["counts"].decode()},
            "plain runs": plain_runs(L_MASK),
        }
        fields = (
            {"segmentation": shapes[source], "bbox": []}
            if source in shapes
            else {"mask_value": 300}
        )
        edit_coco(write_set(tmp_path, "coco", labels), lambda c: c["annotations"][0].update(fields))
        (tmp_path / "masks/train").mkdir(parents=True)
        Image.fromarray(L_MASK * np.uint16(300)).save(tmp_path / "masks/train/a.png")
    sample, empty = load_labels(tmp_path).splits["train"]
    np.testing.assert_allclose(sample.boxes, [[8, 4, 24, 20]], atol=1e-4)
    np.testing.assert_array_equal(sample.instance_map(), L_MASK.astype(int))
    assert not empty.instance_map().any()


def test_labelme_groups_circles_and_points(tmp_path, capsys):
    put_image(tmp_path / "a.JPG")
    shapes = [
        {"label": "Floe", "points": [[0, 0], [9, 0], [0, 9]], "group_id": 1},
        {"label": "floe", "points": [[20, 0], [29, 0], [20, 9]], "group_id": 1},
        {"label": "floe", "points": [[50, 20], [53, 24]], "shape_type": "circle"},
        {"label": "floe", "points": [[5, 5]], "shape_type": "point"},
    ]
    put(tmp_path / "a.json", {"shapes": shapes})
    expected = [("Floe", [0, 0, 29, 9]), ("Floe", [45, 15, 55, 25])]
    assert contents(load_labels(tmp_path)) == {"train": {"a": expected}}
    assert "points and lines left out: 1" in capsys.readouterr().err


def test_a_labelme_label_may_be_an_emoji_but_not_null(tmp_path):
    put_image(tmp_path / "a.JPG")
    shape = {"label": "ice 🧊", "points": [[0, 0], [9, 9]], "shape_type": "rectangle"}
    put(tmp_path / "a.json", {"shapes": [shape]})
    assert load_labels(tmp_path).classes == ("ice 🧊",)
    put(tmp_path / "a.json", {"shapes": [shape, shape | {"label": None}]})
    with pytest.raises(IcedetError, match=r"shape 2.*no class name"):
        load_labels(tmp_path)


def test_voc_difficult_objects_and_the_xml_of_cvat_s_labelme(tmp_path):
    put_image(tmp_path / "a.JPG")
    corners = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in ((1, 2), (9, 2), (5, 7)))
    polygon = f"<object><name>glaze</name><polygon>{corners}</polygon></object></annotation>"
    xml = voc_text("a", SET["val"]["b.1"]).replace(">0</diff", ">1</diff")
    put(tmp_path / "a.xml", xml.replace("</annotation>", polygon))
    (sample,) = load_labels(tmp_path).splits["train"]
    assert (sample.crowd.tolist(), sample.boxes[1].tolist()) == ([True, False], [1, 2, 9, 7])


def test_xml_entities_are_not_expanded(tmp_path):
    put(write_set(tmp_path, "voc-roboflow") / "train/a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a/>')
    with pytest.raises(IcedetError, match=r"a\.xml: it declares XML entities"):
        load_labels(tmp_path)


def test_the_single_class_floe_gets_sizes_and_other_classes_do_not(tmp_path):
    put_image(tmp_path / "a.JPG", (200, 40))
    boxes = [("Floe", [0, 0, side, 9]) for side in (31, 32, 128, 129)]
    put(tmp_path / "a.json", {"shapes": labelme_content("a", boxes)["shapes"]})
    sized = with_classes(load_labels(tmp_path), SIZE_CLASSES)
    assert sized.splits["train"][0].labels.tolist() == [0, 1, 1, 2]
    icing = load_labels(write_set(tmp_path / "other"))
    assert contents(with_classes(icing, ["extra", *CLASSES[::-1]])) == SET
    with pytest.raises(IcedetError, match="the model's are small, medium, large"):
        with_classes(icing, SIZE_CLASSES)


def test_fingerprint_follows_the_labels_and_not_the_folder(tmp_path):
    before = fingerprint(load_labels(write_set(tmp_path / "a")))
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert fingerprint(load_labels(moved)) == before
    put(moved / "labels/train/empty.txt", "0 0.5 0.5 0.1 0.1")
    assert fingerprint(load_labels(moved)) != before


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (collector, "MAX_OBJECTS_PER_IMAGE"),
        (collector, "MAX_OBJECTS"),
        (collector, "MAX_CLASSES"),
        (folder, "MAX_IMAGES"),
    ],
)
@pytest.mark.parametrize("layout", FOUR_FORMATS)
def test_limits_are_refused(tmp_path, monkeypatch, module, limit, layout):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(IcedetError, match="over the limit of 1 "):
        load_labels(write_set(tmp_path, layout))


def test_a_huge_label_file_is_refused_unread(tmp_path):
    with (write_set(tmp_path) / "labels/train/a.txt").open("wb") as file:
        file.truncate(text.MAX_FILE_BYTES + 1)
    with pytest.raises(IcedetError, match=r"a\.txt: over the limit of 64 MB"):
        load_labels(tmp_path)


def test_what_is_no_data_set_is_told(tmp_path):
    image = put_image(tmp_path / "a.jpg")
    for path, message in (
        (tmp_path, "1 images and no COCO, YOLO"),
        (tmp_path / "gone", "no such folder"),
        (image, "not a data set"),
    ):
        with pytest.raises(IcedetError, match=message):
            load_labels(path)


def test_real_sets(real_data):
    floes = load_labels(real_data / "floes")
    labels = np.concatenate([sample.labels for sample in floes.splits["train"]])
    assert np.bincount(labels).tolist() == [7153, 1100, 74]
    assert all(sample.has_masks for sample in floes.splits["val"])
    as_yolo = load_labels(real_data / "powerline").splits["val"]
    as_coco = load_labels(real_data / "powerline/annotations/val.json").splits["val"]
    by_image = {sample.image.name: sample.boxes for sample in as_coco}
    for sample in as_yolo:
        np.testing.assert_allclose(sample.boxes, by_image[sample.image.name], atol=1.01)
