# HCDFI Table 4: Inner-CIoU.
_base_ = "../yolov8_n_power-line.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="icedet.InnerCIoULoss", ratio=0.7)))
