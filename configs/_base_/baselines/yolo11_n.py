_base_ = ["../models/yolov8_n.py", "optimizers/yolo.py"]

model = dict(
    backbone=dict(_delete_=True, type="icedet_zoo.YOLO11Backbone"),
    neck=dict(_delete_=True, type="icedet_zoo.YOLO11Neck"),
    bbox_head=dict(type="icedet_zoo.SeparableClassHead"),
)
