_base_ = "yolov8_n.py"

model = dict(
    backbone=dict(deepen_factor=0.33, widen_factor=0.5, last_stage_out_channels=1024),
    neck=dict(deepen_factor=0.33),
)
