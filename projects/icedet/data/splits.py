"""Seeded splits that keep whole groups, such as scenes or flights, on one side."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from icedet.core.errors import IcedetError
from icedet.core.terminal import note
from icedet.data.formats.folder import names_only_a_split
from icedet.data.labels import LabelSet, Sample
from icedet.data.problems import quoted

VAL_SHARE = 0.2
# What our chips, Roboflow's augmented copies and video frames add to the name of their source.
_PART_OF = re.compile(
    r"(.+)_x\d+_y\d+|(.+)_(?:jpe?g|png|tiff?|bmp)\.rf\.\w+|(.+?)[_-]frame[_-]?\d+", re.IGNORECASE
)
_IMAGES = re.compile(r"images?|imgs?|jpegimages", re.IGNORECASE)


def _folder(sample: Sample) -> str:
    """Return an image's folder without the parts that only name a split or say `images`."""
    parts = sample.image.parts[:-1]
    return "/".join(p for p in parts if not (_IMAGES.fullmatch(p) or names_only_a_split(p)))


def _source(sample: Sample) -> str:
    match = _PART_OF.fullmatch(sample.image.stem)
    return f"{_folder(sample)}/{next(filter(None, match.groups()))}" if match else str(sample.image)


def group_keys(samples: Sequence[Sample], group_by: str, parts: int = 2) -> tuple[list[str], str]:
    """Return each sample's group, and words for how the groups were found.

    Args:
        samples: Of all splits.
        group_by: ``folder``, ``none``, a regular expression that is searched in the file name
            (its first bracket, or all of the match, is the group), or ``auto``: the first of
            folder, source image and none that gives enough groups.
        parts: How many groups ``auto`` needs at least.
    """
    ways = {
        "folder": (_folder, "folder"),
        "source": (_source, "source image"),
        "none": (lambda sample: str(sample.image), "image"),
    }
    if group_by == "auto":
        for way in ways:
            keys, words = group_keys(samples, way)
            if len(set(keys)) >= parts:
                break
        return keys, "image" if len(set(keys)) == len(keys) else words
    if group_by in ways:
        return list(map(ways[group_by][0], samples)), ways[group_by][1]
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise IcedetError(
            f"--group-by {quoted(group_by)}: {error}. Give auto, folder, none or a regular "
            "expression."
        ) from error
    keys = []
    for sample in samples:
        if not (match := pattern.search(sample.image.name)):
            raise IcedetError(
                f"{sample.image}: --group-by {quoted(group_by)} does not match this name. "
                "Give an expression that matches every image."
            )
        keys.append(match[1 if pattern.groups else 0] or "")
    return keys, f"the pattern {quoted(group_by)}"


def divide(
    samples: Sequence[Sample], keys: Sequence[str], shares: Mapping[str, float], seed: int
) -> dict[str, list[Sample]]:
    """Hold out whole groups up to each split's share of the images; the rest is ``train``.

    The last group that has a class stays in ``train``. A split may come out empty.
    """
    groups: dict[str, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    left = [groups[key] for key in sorted(groups)]
    random.Random(seed).shuffle(left)
    classes = {g[0]: np.unique(np.concatenate([samples[i].labels for i in g])) for g in left}
    in_train = np.bincount(np.concatenate(list(classes.values())))
    sides = ["train"] * len(samples)
    for split, share in shares.items():
        room, taken = max(share * len(samples), 1), False
        # A group goes if that brings the split nearer its share; failing all, the smallest does.
        for must_fit, candidates in ((True, left), (False, sorted(left, key=len))):
            for group in candidates:
                wanted = len(group) < 2 * room if must_fit else not taken
                own = classes[group[0]]
                if wanted and sides[group[0]] == "train" and (in_train[own] > 1).all():
                    in_train[own] -= 1
                    room, taken = room - len(group), True
                    for index in group:
                        sides[index] = split
        if not taken:  # An earlier split may have taken every group that train can spare.
            held = Counter(sides[group[0]] for group in left if sides[group[0]] != "train")
            spare = [group for group in left if held[sides[group[0]]] > 1]
            for index in min(spare, key=len, default=()):
                sides[index] = split
    return {
        split: [sample for sample, side in zip(samples, sides, strict=True) if side == split]
        for split in ("train", *shares)
    }


def split_set(
    label_set: LabelSet, val: float, test: float = 0, seed: int = 0, group_by: str = "auto"
) -> LabelSet:
    """Pool all of a set's images and divide them anew, saying how."""
    if not (val > 0 and test >= 0 and val + test < 1):
        raise IcedetError(
            f"--val {val:g} and --test {test:g} leave no sound split. Give shares such as 0.2 and "
            "0.1, with val above 0 and a sum below 1."
        )
    pooled = {sample.image: sample for split in label_set.splits.values() for sample in split}
    samples = list(pooled.values())
    shares = {"val": val, "test": test} if test else {"val": val}
    keys, words = group_keys(samples, group_by, len(shares) + 1)
    splits = divide(samples, keys, shares, seed)
    if not all(splits.values()):
        raise IcedetError(
            f"{label_set.root}: {len(set(keys))} groups by {words} cannot fill {', '.join(splits)} "
            "and leave every class in train. Add images, or choose smaller groups with --group-by."
        )
    note(f"Divided {len(set(keys))} groups by {words}, with seed {seed}.")
    return replace(label_set, splits=splits)


def with_validation(label_set: LabelSet, seed: int = 0) -> LabelSet:
    """Return a set that has ``train`` and ``val``, holding out a part of train if need be."""
    splits = {name: samples for name, samples in label_set.splits.items() if samples}
    if len(splits) == 1:
        splits = {"train": next(iter(splits.values()))}
    if "train" not in splits:
        raise IcedetError(
            f"{label_set.root}: it has no train split, only {', '.join(splits)}. "
            "Make one with `icedet data split`."
        )
    if "val" in splits:
        return label_set
    samples = splits["train"]
    for group_by in ("auto", "source", "none"):
        keys, words = group_keys(samples, group_by)
        made = divide(samples, keys, {"val": VAL_SHARE}, seed)
        if made["val"] and len(made["val"]) <= len(made["train"]):
            note(
                f"{label_set.root} has no validation split, so {len(made['val'])} of its "
                f"{len(samples)} training images are held out, grouped by {words}. "
                "`icedet data split` gives you the choice."
            )
            return replace(label_set, splits=splits | made)
    note(
        f"{label_set.root} has no validation split and too few images to hold any out. It is "
        "validated on its training images, so the scores will be too high."
    )
    return replace(label_set, splits=splits | {"val": samples})
