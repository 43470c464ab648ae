# HCDFI Table 3: another choice of C2f_DFF positions.
_base_ = "../hcdfi_n_power-line.py"

model = dict(neck=dict(dff_positions=[2, 6]))
