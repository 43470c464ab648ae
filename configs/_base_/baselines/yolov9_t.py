_base_ = ["../models/yolov8_n.py", "optimizers/yolo.py"]

model = dict(
    type="icedet_zoo.YOLOv9",
    backbone=dict(_delete_=True, type="icedet_zoo.GELANBackbone"),
    neck=dict(_delete_=True, type="icedet_zoo.GELANNeck"),
    aux_neck=dict(type="icedet_zoo.GELANAuxiliaryNeck"),
    bbox_head=dict(type="icedet_zoo.GroupedBoxHead"),
)
