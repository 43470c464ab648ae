"""One small data set, written without icedet in the layouts of the labelling tools."""

import json
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 80, 40
CLASSES = ("glaze", "mixed rime", "覆冰")
SET = {
    "train": {
        "a": [("mixed rime", [8, 4, 24, 20]), ("glaze", [40, 10, 80, 40])],
        "覆冰 01": [("覆冰", [0, 0, 10, 10])],
        "empty": [],
    },
    "val": {"b.1": [("glaze", [20, 5, 60, 15])]},
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def picture(seed, size=(WIDTH, HEIGHT)):
    coarse = np.random.default_rng(list(str(seed).encode())).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def put_image(path, size=(WIDTH, HEIGHT), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(path.parts[-2:], size).save(path, **options)
    return path


def contents(label_set):
    """The set in the form of SET."""
    return {
        split: {
            sample.image.stem: [
                (label_set.classes[label], box.astype(float).round(2).tolist())
                for label, box in zip(sample.labels, sample.boxes, strict=True)
            ]
            for sample in samples
        }
        for split, samples in label_set.splits.items()
    }


def yolo_text(stem, objects):
    return "".join(
        f"{CLASSES.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
        f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for name, (x1, y1, x2, y2) in objects
    )


def voc_text(stem, objects):
    entries = "".join(
        f"<object><name>{escape(name)}</name><difficult>0</difficult><bndbox><xmin>{x1}</xmin>"
        f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, (x1, y1, x2, y2) in objects
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation><filename>{stem}.JPG</filename>{size}\n{entries}</annotation>"


def labelme_content(stem, objects):
    shapes = [
        {"label": name, "points": [box[2:], box[:2]], "shape_type": "rectangle", "group_id": None}
        for name, box in objects
    ]
    size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
    return {"shapes": shapes, "imagePath": f"..\\images\\{stem}.JPG", "imageData": None, **size}


def coco_content(images, ids=(1, 2, 3), prefix=""):
    """Without info, area and iscrowd."""
    annotations = [
        {"image_id": key, "category_id": ids[CLASSES.index(name)], "bbox": [x, y, x2 - x, y2 - y]}
        for key, objects in enumerate(images.values())
        for name, (x, y, x2, y2) in objects
    ]
    return {
        "images": [
            {"id": key, "file_name": f"{prefix}{stem}.JPG", "width": WIDTH, "height": HEIGHT}
            for key, stem in enumerate(images)
        ],
        "annotations": [{"id": key, **entry} for key, entry in enumerate(annotations, 1)],
        "categories": [{"id": key, "name": name} for key, name in zip(ids, CLASSES, strict=True)],
    }


NAMES = "\n".join(CLASSES) + "\n"
YAML_NAMES = "names:\n" + "".join(f"  {index}: {name}\n" for index, name in enumerate(CLASSES))
WRITERS = {".txt": yolo_text, ".xml": voc_text, ".json": labelme_content}


def listing(split, pattern):
    return "".join(pattern.format(stem) + "\n" for stem in SET[split])


# name: (images' folder, labels' folder and suffix or the COCO file, the word for val, other files)
LAYOUTS = {
    "coco": ("images/{}", "annotations/{}.json", "val", {}),
    "coco-2017": ("{}2017", "annotations/instances_{}2017.json", "val", {}),
    "coco-cvat": ("images/{}", "annotations/instances_{}.json", "Validation", {}),
    "coco-roboflow": ("{}", "{}/_annotations.coco.json", "valid", {"README.roboflow.txt": "Hi"}),
    "yolo": (
        "images/{}",
        "labels/{}/*.txt",
        "val",
        {"data.yaml": "train: images/train\nval: images/val\n" + YAML_NAMES},
    ),
    "yolo-moved": (
        "images/{}",
        "labels/{}/*.txt",
        "val",
        {"ice.yml": 'path: /gone\ntrain: "D:\\ice\\images\\train"\nval: images/val\n' + YAML_NAMES},
    ),
    "yolo-roboflow": (
        "{}/images",
        "{}/labels/*.txt",
        "valid",
        {
            "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
            f"nc: 3\nnames: {list(CLASSES)}\nroboflow:\n  version: 1\n",
            "README.dataset.txt": "# Ice\nProvided by a user",
        },
    ),
    "yolo-cvat-darknet": (
        "obj_{}_data",
        "obj_{}_data/*.txt",
        "valid",
        {
            "obj.names": NAMES,
            "train.txt": listing("train", "data/obj_train_data/{}.JPG"),
            "valid.txt": listing("val", "data/obj_valid_data/{}.JPG"),
        },
    ),
    "yolo-cvat-ultralytics": (
        "images/{}",
        "labels/{}/*.txt",
        "val",
        {
            "data.yaml": "path: .\ntrain: train.txt\nval: val.txt\n" + YAML_NAMES,
            **{f"{s}.txt": listing(s, f"data/images/{s}/{{}}.JPG") for s in SET},
        },
    ),
    "yolo-labelimg": ("{}", "{}/*.txt", "val", {"train/classes.txt": NAMES}),
    "voc": (
        "VOC2012/JPEGImages",
        "VOC2012/Annotations/*.xml",
        "val",
        {
            "VOC2012/ImageSets/Main/trainval.txt": listing("train", "{}") + listing("val", "{}"),
            "VOC2012/ImageSets/Main/val.txt": listing("val", "{}"),
            "VOC2012/ImageSets/Main/glaze_val.txt": "b.1 1\n",
        },
    ),
    "voc-cvat": (
        "JPEGImages",
        "Annotations/*.xml",
        "val",
        {
            "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\n"
            + "".join(f"{name}:1,2,3::\n" for name in CLASSES),
            "ImageSets/Main/Train.txt": listing("train", "{}"),
            "ImageSets/Main/Validation.txt": listing("val", "{}"),
        },
    ),
    "voc-roboflow": ("{}", "{}/*.xml", "valid", {}),
    "voc-labelimg": ("photos/{}", "marks/{}/*.xml", "val", {}),
    "labelme": ("{}", "{}/*.json", "val", {}),
    "labelme-apart": ("{}/images", "{}/labels/*.json", "val", {}),
}


def write_set(root, layout="yolo", labels=SET):
    images, label_path, val, others = LAYOUTS[layout]
    for split, objects_by_stem in labels.items():
        word = val if split == "val" else split
        target = root / label_path.format(word)
        if target.stem != "*":
            put(target, coco_content(objects_by_stem))
        for stem, objects in objects_by_stem.items():
            put_image(root / images.format(word) / f"{stem}.JPG")
            if target.stem == "*":
                put(target.with_name(stem + target.suffix), WRITERS[target.suffix](stem, objects))
    for name, text in others.items():
        put(root / name, text)
    return root
