# HCDFI-YOLOv8: CDH, C2f_DFF, FASFF on four levels, and Inner-CIoU.
_base_ = "yolov8_n_power-line.py"

pad_multiple = 64
model = dict(
    backbone=dict(type="icedet.CDHCSPDarknet", arch="P6"),
    neck=dict(dff_positions=[2, 3, 4, 5, 6]),
    bbox_head=dict(
        fusion=dict(type="icedet.FASFF"),
        loss_bbox=dict(type="icedet.InnerCIoULoss", ratio=0.7),
    ),
)
