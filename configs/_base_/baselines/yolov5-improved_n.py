_base_ = "yolov5_n.py"

model = dict(
    backbone=dict(type="icedet_zoo.ImprovedCSPDarknet"), neck=dict(type="icedet_zoo.ImprovedPAFPN")
)
