# HCDFI Table 4: FASFF, C2f_DFF and CDH.
_base_ = "yolov8-fasff-dff_n_power-line.py"

model = dict(backbone=dict(type="icedet.CDHCSPDarknet"))
