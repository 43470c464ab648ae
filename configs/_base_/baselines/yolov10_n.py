_base_ = ["../models/yolov8_n.py", "optimizers/yolo.py"]

model = dict(
    type="icedet_zoo.YOLOv10",
    backbone=dict(_delete_=True, type="icedet_zoo.YOLOv10Backbone"),
    neck=dict(_delete_=True, type="icedet_zoo.YOLOv10Neck"),
    bbox_head=dict(type="icedet_zoo.SeparableClassHead"),
    test_cfg=dict(nms=dict(iou_threshold=1.0)),  # Suppresses nothing.
)
