# The baseline with Shape-IoU.
_base_ = "../yolov8_n_sea-ice.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="icedet.ShapeIoULoss", scale=1)))
