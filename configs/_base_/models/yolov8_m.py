_base_ = "yolov8_n.py"

model = dict(
    backbone=dict(deepen_factor=0.67, widen_factor=0.75, last_stage_out_channels=768),
    neck=dict(deepen_factor=0.67),
)
