# The SGD recipe of YOLOv5 and its successors, which the HCDFI paper also uses.
_base_ = "../../schedules/hcdfi_paper.py"

del _base_.epochs, _base_.augment
