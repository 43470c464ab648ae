# The baseline with attention joins and evidence fusion.
_base_ = "../yolov8_n_sea-ice.py"

model = dict(
    neck=dict(join=dict(type="icedet.AttentionJoin")),
    size_rule=dict(type="icedet.EvidenceFusion"),
)
