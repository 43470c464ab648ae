# The masks are withheld, and estimated from the boxes.
_base_ = "../icedet_n_sea-ice.py"

augment = dict(masks=False)
