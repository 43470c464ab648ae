# The three colours alone.
_base_ = "../icedet_n_sea-ice.py"

model = dict(backbone=dict(contrast=False))
