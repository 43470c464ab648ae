"""Upstream fault: ``package::path`` in ``_base_`` needs ``pkg_resources``, which setuptools has
dropped, and knows only a fixed list of packages."""

import importlib.util
from pathlib import Path

from mmengine.config import config, utils


def _installed_path(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed", name=package)
    return str(Path(spec.origin).parent)


def resolve_package_configs() -> None:
    upstream = config.Config._get_cfg_path

    def get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        package, _, name = cfg_path.partition("::")
        if package != "icedet":
            return upstream(cfg_path, filename)
        # Our configs spell the scope of each type, so none is put around them.
        return str(Path(_installed_path(package), ".mim", "configs", name)), None

    config.Config._get_cfg_path = staticmethod(get_cfg_path)
    config.get_installed_path = _installed_path
    config.is_installed = lambda package: importlib.util.find_spec(package) is not None
    utils.MODULE2PACKAGE["icedet"] = "icedet"
