# icedet's own floe model, which gives outlines as well as boxes. See docs/floe-model.md.
_base_ = ["../_base_/default_runtime.py", "../_base_/datasets/sea_ice.py"]

native_scale = True
pad_multiple = 16
model = dict(
    type="icedet.FloeDetector",
    data_preprocessor=dict(type="icedet.BatchPreprocessor", mean=[0, 0, 0], std=[255, 255, 255]),
    backbone=dict(
        type="icedet.FloeEncoder", channels=(16, 24, 32, 64), blocks=(0, 0, 1, 2), contrast=True
    ),
    neck=dict(type="icedet.FloeDecoder", channels=(16, 24, 32, 64), blocks=(0, 1, 1)),
    head=dict(type="icedet.FloeMapHead", in_channels=(16, 24)),
    num_classes=3,
    size_rule=dict(limits_px=_base_.size_classes["limits_px"]),
    test_cfg=dict(score_thr=0.001),
)

epochs = 60
batch_size = 2
# An outline turns on a few grey levels, which half precision would blur.
precision = "float32"
optim_wrapper = dict(
    type="icedet.OptimWrapper",
    constructor="icedet.OptimizerConstructor",
    optimizer=dict(type="icedet.ConvMuon", lr=0.015, weight_decay=0.02),
    clip_grad=dict(max_norm=2.0),
)
schedule = dict(
    warmup_epochs=0.5, warmup_bias_lr=0.0, warmup_momentum=None, final_lr_factor=0.0, decay="linear"
)
# No zoom: it would blur exact outlines and move floes across the smallest labelled size.
augment = dict(flip_x=0.5, flip_y=0.5, transpose=0.5, masks=True)
