_base_ = "yolov6_n.py"

model = dict(
    neck=dict(_delete_=True, type="icedet_zoo.GatherDistributeNeck", _scope_="mmyolo"),
    train_cfg=dict(initial_epoch=0),
)
