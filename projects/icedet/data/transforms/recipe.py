"""From a config's ``augment`` values to its training pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from icedet.core.errors import IcedetError


@dataclass
class Recipe:
    """The keys of ``augment``, as docs/configs.md describes them. Each is off by default."""

    mosaic: float = 0.0
    close_mosaic_epochs: int = 0
    zoom: float = 0.0
    translate: float = 0.0
    flip_x: float = 0.0
    flip_y: float = 0.0
    transpose: float = 0.0
    hsv: Sequence[float] | None = None
    mixup: float = 0.0
    copy_paste: float = 0.0
    relabel_sizes: bool = False
    masks: bool = False
    extra: Sequence[Mapping[str, Any]] = ()


def training_pipeline(
    augment: Mapping[str, Any],
    img_size: int,
    size_limits_px: Sequence[float] | None = None,
    on_device: bool = False,
) -> list[dict[str, Any]]:
    """Return the transforms' configs.

    Args:
        augment: Fields of :class:`Recipe`.
        img_size: The picture's side.
        size_limits_px: The limits between classes, if the classes are sizes.
        on_device: Leave the pixels to :class:`icedet.data.device.DeviceRenderer`.
    """
    known = [field.name for field in fields(Recipe)]
    if unknown := [key for key in augment if key not in known]:
        raise IcedetError(f"augment has no key {unknown[0]!r}. Its keys are {', '.join(known)}.")
    recipe = Recipe(**augment)
    if on_device and recipe.extra:
        raise IcedetError("augment.extra needs pixels on the CPU. Set device_augment=False.")

    geometry = ("zoom", "translate", "flip_x", "flip_y", "transpose")
    layer: list[dict[str, Any]] = [
        dict(
            type="icedet.Mosaic",
            img_size=img_size,
            prob=recipe.mosaic,
            masks=recipe.masks or recipe.copy_paste > 0,
            **{name: getattr(recipe, name) for name in geometry},
        )
    ]
    if recipe.copy_paste:
        layer.append(dict(type="icedet.CopyPaste", prob=recipe.copy_paste))
    steps = list(layer)
    if recipe.mixup:
        steps.append(dict(type="icedet.MixUp", prob=recipe.mixup, pre_transform=layer))
    if recipe.relabel_sizes and size_limits_px:
        steps.append(dict(type="icedet.RelabelSizes", limits_px=tuple(size_limits_px)))
    if recipe.hsv and any(recipe.hsv):
        steps.append(dict(type="icedet.HSVJitter", gains=tuple(recipe.hsv)))
    steps.append(dict(type="icedet.Render", masks=recipe.masks, pixels=not on_device))
    return [*steps, *map(dict, recipe.extra), dict(type="icedet.Pack")]
