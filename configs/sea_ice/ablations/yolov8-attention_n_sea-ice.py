# The baseline with attention joins.
_base_ = "../yolov8_n_sea-ice.py"

model = dict(neck=dict(join=dict(type="icedet.AttentionJoin")))
