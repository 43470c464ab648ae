_base_ = ["common.py", "optimizers/yolo.py"]

model = dict(
    backbone=dict(
        type="mmyolo.YOLOv7Backbone",
        _scope_="mmyolo",
        arch="Tiny",
        act_cfg=dict(type="LeakyReLU", negative_slope=0.1),
    ),
    neck=dict(
        type="mmyolo.YOLOv7PAFPN",
        _scope_="mmyolo",
        is_tiny_version=True,
        in_channels=[128, 256, 512],
        out_channels=[64, 128, 256],
        block_cfg=dict(type="mmyolo.TinyDownSampleBlock", middle_ratio=0.25),
        act_cfg=dict(type="LeakyReLU", negative_slope=0.1),
        upsample_feats_cat_first=False,
        use_repconv_outs=False,
    ),
    bbox_head=dict(
        type="icedet_zoo.ScaledYOLOv7Head",
        _scope_="mmyolo",
        img_size=640,
        # The default anchors, 10 x 13 px and up, are the ones that YOLOv7-tiny was published with.
        head_module=dict(
            type="mmyolo.YOLOv7HeadModule", num_classes=80, in_channels=[128, 256, 512]
        ),
        simota_candidate_topk=10,
    ),
    test_cfg=dict(multi_label=True, nms=dict(iou_threshold=0.65)),
)
schedule = dict(decay="cosine")
