# HCDFI Table 4: FASFF, which brings a P6 level with it.
_base_ = "../yolov8_n_power-line.py"

pad_multiple = 64
model = dict(backbone=dict(arch="P6"), bbox_head=dict(fusion=dict(type="icedet.FASFF")))
