"""Training and testing on MMEngine's Runner."""

import icedet.registry  # noqa: F401  Before any module here imports MMEngine; see compat.imports.
