# The sea-ice paper's model: attention joins, Shape-IoU and evidence fusion.
_base_ = "yolov8_n_sea-ice.py"

model = dict(
    neck=dict(join=dict(type="icedet.AttentionJoin")),
    bbox_head=dict(loss_bbox=dict(type="icedet.ShapeIoULoss", scale=1)),
    size_rule=dict(type="icedet.EvidenceFusion"),
)
