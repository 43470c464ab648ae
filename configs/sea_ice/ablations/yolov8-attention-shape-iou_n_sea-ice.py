# The baseline with attention joins and Shape-IoU.
_base_ = "../yolov8_n_sea-ice.py"

model = dict(
    neck=dict(join=dict(type="icedet.AttentionJoin")),
    bbox_head=dict(loss_bbox=dict(type="icedet.ShapeIoULoss", scale=1)),
)
