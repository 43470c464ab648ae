"""Label rows, class lists and data.yaml as people and other programs write them."""

import pytest

from icedet.core.errors import IcedetError
from icedet.data.loading import load_labels
from label_sets import CLASSES, SET, YAML_NAMES, contents, put, write_set

ROWS = "1 0.2 0.3 0.2 0.4\n0 0.75 0.625 0.5 0.75\n"
SPLITS = "train: images/train\nval: images/val\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "\n  " + ROWS.replace(" ", "   ").replace("\n", " \n\n"),
        *(ROWS.replace(" ", separator) for separator in ("\t", ",", ", ", ";", "|", "\xa0", "，")),
        *(ROWS.replace(" ", separator).replace(".", ",") for separator in " \t;"),
        ROWS.replace(" ", ",").replace("\n", ",\n") + ",,,,\n",
        '"1","0.2","0.3","0.2","0.4"\n[0, 0.75, 0.625, 0.5, 0.75]',
        "1.0 2E-1 .3 +0.2 4.000e-01\n0.000000e+00 75% 0.625 0.5 0.75",
        "Mixed Rime 0.2 0.3 0.2 0.4\nGLAZE 0.75 0.625 0.5 0.75",
        "# made today\n" + ROWS.replace("\n", " # sure\n"),
        "Flight 7 labels\nclass x_center y_center width height\n" + ROWS,
        "w,h,x,y,class\n0.2,0.4,0.2,0.3,1\n0.5,0.75,0.75,0.625,0",
        ROWS.replace("\n", " 0.93\n"),
        ROWS.replace("\n", ",checked twice\n"),
        f"```txt\n{ROWS}```\n",
        "1 0.1 0.1 0.3 0.1 0.2 0.5\n0 0.75 0.625 0.5 0.75",
        "1 0.2 0.3 0.2 0.4\n0 0.5 0.25 1 0.25 1 1 0.5 1",
    ],
)
def test_yolo_rows_give_the_clean_boxes(tmp_path, text):
    put(write_set(tmp_path) / "labels/train/a.txt", text)
    assert contents(load_labels(tmp_path)) == SET


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "0 16 12 16 16", ":3: 16 is not a share"),
        (ROWS + "3 0.5 0.5 0.1 0.1", ":3: there is no class 3: data.yaml lists 3"),
        ("-1 0.5 0.5 0.1 0.1", ":1: there is no class -1"),
        ("0.5 0.5 0.1 0.1 1", ":1: there is no class 0.5"),
        ("snow 0.5 0.5 0.1 0.1", ":1: .* starts with no class"),
        ("0 0.5 0.5 0.1\n" + ROWS, ":1: 3 numbers follow"),
        ("0 0.5 nan 0.1 0.1", ":1: 'nan' is not a number"),
        ("0,0,2,0,3,0,2,0,4", ":1: "),
        ("class xmin ymin xmax ymax\n" + ROWS, ":1: this heading names a box's corners"),
        ("not labels at all", ":1: "),
        (ROWS.encode("utf-16"), ": this is not UTF-8"),
    ],
)
def test_unclear_yolo_rows_are_refused_with_file_and_line(tmp_path, text, message):
    put(write_set(tmp_path) / "labels/train/a.txt", text)
    with pytest.raises(IcedetError, match=rf"a\.txt{message}"):
        load_labels(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffglaze\r\n\r\nmixed rime\r\n覆冰\r\n\r\n",
        "  glaze \rmixed\xa0 rime\t\r覆冰",
        *(separator.join(CLASSES) for separator in (",", ", ", ";", "\t", "，")),
        '# classes\n"glaze",\n"mixed rime",\n"覆冰"\n',
        "0 glaze\n1 mixed rime\n2 覆冰",
        "id,name\n2,覆冰\n0,glaze\n1,mixed rime",
        "glaze: 0\nmixed rime: 1\n覆冰: 2",
        str(list(CLASSES)),
    ],
)
def test_class_lists_give_the_clean_classes(tmp_path, text):
    put(write_set(tmp_path, "yolo-labelimg") / "train/classes.txt", text)
    assert load_labels(tmp_path).classes == CLASSES


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train", "1 glaze\n2 mixed rime\n3 覆冰", "Number them from 0"),
        ("train", "glaze\nGlaze\n覆冰", "'Glaze' stands twice"),
        ("train", "name\nglaze\nmixed rime\n覆冰", "may be a heading"),
        ("train", "\n", "have no names"),
        ("val", "mixed rime\nglaze", "another order"),
    ],
)
def test_unclear_class_lists_are_refused(tmp_path, name, text, message):
    put(write_set(tmp_path, "yolo-labelimg") / name / "classes.txt", text)
    with pytest.raises(IcedetError, match=rf"classes\.txt: .*{message}"):
        load_labels(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + (SPLITS + YAML_NAMES).replace("\n", "\r\n"),
        SPLITS + YAML_NAMES.replace("  ", "\t"),
        SPLITS + YAML_NAMES.replace("  ", ""),
        (SPLITS + YAML_NAMES).replace(": ", ":"),
        (SPLITS + YAML_NAMES).replace(": ", " :\t"),
        (SPLITS + YAML_NAMES).replace("val:", " val:"),
        "Train = Images\\Train\\\nVALID = ./images/val\nNC = 3\nNames = glaze; mixed rime; 覆冰",
        "train: [images/train]\nval: images/val\ntest:\nnames: [“glaze”，‘mixed rime’, 覆冰]",
        SPLITS + "nc: 3\nnames:\n- glaze\n- mixed rime # the usual\n- 覆冰\n",
        SPLITS + "names: {2: 覆冰, '1': mixed rime, 0: glaze}",
        f"```yaml\n{SPLITS}{YAML_NAMES}```",
        YAML_NAMES,
    ],
)
def test_data_yaml_gives_the_clean_set(tmp_path, text):
    file = put(write_set(tmp_path) / "data.yaml", text)
    assert contents(load_labels(file)) == SET


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPLITS + "nc: 4\n" + YAML_NAMES, "`nc` is 4, but `names` has 3"),
        (SPLITS + YAML_NAMES + "  2: snow", "'2' stands twice"),
        (SPLITS + "names: [a, b", "not valid YAML"),
        (SPLITS + "names: [[a], [b]]", "nested"),
        (SPLITS.replace("/val", "/vla") + YAML_NAMES, "'images/vla', which is not there"),
        (SPLITS, "have no names"),
        ("", "has no keys"),
    ],
)
def test_unclear_data_yaml_is_refused(tmp_path, text, message):
    put(write_set(tmp_path) / "data.yaml", text)
    with pytest.raises(IcedetError, match=rf"data\.yaml.*{message}"):
        load_labels(tmp_path)


def test_names_that_yaml_would_turn_into_values_stay_names(tmp_path):
    put(write_set(tmp_path) / "data.yaml", SPLITS + "names: [no, 010, null]")
    assert load_labels(tmp_path).classes == ("no", "010", "null")


def test_download_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    script = f"download: |\n  path = {str(marker)!r}\n  open(path, 'w')\n"
    put(write_set(tmp_path / "set") / "data.yaml", SPLITS + script + YAML_NAMES)
    assert contents(load_labels(tmp_path / "set")) == SET
    put(tmp_path / "bare/data.yaml", SPLITS + script + YAML_NAMES)
    with pytest.raises(IcedetError, match="not there"):
        load_labels(tmp_path / "bare")
    assert not marker.exists()


def test_data_yaml_may_lie_away_from_its_set(tmp_path):
    write_set(tmp_path / "set")
    file = put(tmp_path / "configs/ice.yaml", "path: ../set\n" + SPLITS + YAML_NAMES)
    assert contents(load_labels(file)) == SET
