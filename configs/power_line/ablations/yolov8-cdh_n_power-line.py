# HCDFI Table 4: CDH.
_base_ = "../yolov8_n_power-line.py"

model = dict(backbone=dict(type="icedet.CDHCSPDarknet"))
