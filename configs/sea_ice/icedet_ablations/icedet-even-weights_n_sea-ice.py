# Every pixel has the same weight in the shape loss.
_base_ = "../icedet_n_sea-ice.py"

model = dict(head=dict(seam_weight=1.0, far_weight=1.0))
