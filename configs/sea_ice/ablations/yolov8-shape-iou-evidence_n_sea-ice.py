# The baseline with Shape-IoU and evidence fusion.
_base_ = "../yolov8_n_sea-ice.py"

model = dict(
    bbox_head=dict(loss_bbox=dict(type="icedet.ShapeIoULoss", scale=1)),
    size_rule=dict(type="icedet.EvidenceFusion"),
)
