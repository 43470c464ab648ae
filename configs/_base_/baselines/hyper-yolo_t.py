_base_ = ["../models/yolov8_n.py", "optimizers/yolo.py"]

model = dict(
    backbone=dict(_delete_=True, type="icedet_zoo.HyperYOLOBackbone"),
    neck=dict(_delete_=True, type="icedet_zoo.HyperC2Net"),
    bbox_head=dict(in_channels=[64, 128, 256]),
)
