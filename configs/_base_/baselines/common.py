# Upstream's limits of 100 to 300 boxes an image would cut dense floes off.
model = dict(
    type="icedet.Detector",
    data_preprocessor=dict(type="icedet.BatchPreprocessor", mean=[0, 0, 0], std=[255, 255, 255]),
    test_cfg=dict(
        score_thr=0.001, nms_pre=30000, max_per_img=30000, nms=dict(type="nms", split_thr=500)
    ),
)
