# HCDFI Table 4: FASFF and C2f_DFF.
_base_ = "yolov8-fasff_n_power-line.py"

model = dict(neck=dict(dff_positions=[2, 3, 4, 5, 6]))
