# The baseline with evidence fusion.
_base_ = "../yolov8_n_sea-ice.py"

model = dict(size_rule=dict(type="icedet.EvidenceFusion"))
