_base_ = "yolov8_n.py"

model = dict(
    backbone=dict(deepen_factor=1.0, widen_factor=1.25, last_stage_out_channels=512),
    neck=dict(deepen_factor=1.0),
)
