# The neck and the head take their channels and strides from the backbone.
model = dict(
    type="icedet.Detector",
    data_preprocessor=dict(type="icedet.BatchPreprocessor", mean=[0, 0, 0], std=[255, 255, 255]),
    backbone=dict(type="icedet.YOLOv8CSPDarknet", arch="P5", deepen_factor=0.33, widen_factor=0.25),
    neck=dict(type="icedet.YOLOv8PAFPN", deepen_factor=0.33),
    bbox_head=dict(
        type="icedet.YOLOv8Head",
        num_classes=80,
        img_size=640,
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True, loss_weight=0.5),
        loss_bbox=dict(type="icedet.CIoULoss", loss_weight=7.5),
        # The gain of 1.5 is shared among a box's four sides.
        loss_dfl=dict(type="mmdet.DistributionFocalLoss", loss_weight=1.5 / 4),
    ),
    train_cfg=dict(assigner=dict(type="icedet.TaskAlignedAssigner", topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(
        score_thr=0.001,
        multi_label=True,
        nms_pre=30000,
        nms=dict(type="nms", iou_threshold=0.7),
        max_per_img=30000,
    ),
)
