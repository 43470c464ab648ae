# YOLOv5u: YOLOv5's backbone and neck under YOLOv8's head.
_base_ = ["../models/yolov8_n.py", "optimizers/yolo.py"]

model = dict(
    backbone=dict(type="mmyolo.YOLOv5CSPDarknet"),
    neck=dict(
        type="mmyolo.YOLOv5PAFPN",
        in_channels=[256, 512, 1024],
        out_channels=[256, 512, 1024],
        widen_factor=0.25,
        num_csp_blocks=3,
    ),
    bbox_head=dict(in_channels=[64, 128, 256]),
)
