# HCDFI Table 4: C2f_DFF, in all but the first block of the three-level neck.
_base_ = "../yolov8_n_power-line.py"

model = dict(neck=dict(dff_positions=[2, 3, 4]))
