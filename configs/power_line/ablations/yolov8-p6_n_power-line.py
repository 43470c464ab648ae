# The control that HCDFI Table 4 lacks: a P6 level without FASFF.
_base_ = "../yolov8_n_power-line.py"

pad_multiple = 64
model = dict(backbone=dict(arch="P6"))
