"""The zoo's registries. MMEngine imports them when a config names an ``icedet_zoo.`` type."""

import mmengine.registry as root
from mmengine.registry import Registry

import icedet.registry  # noqa: F401  (applies compat)

MODELS, TASK_UTILS = (
    Registry(parent.name, parent=parent, scope="icedet_zoo", locations=["icedet_zoo.models"])
    for parent in (root.MODELS, root.TASK_UTILS)
)
