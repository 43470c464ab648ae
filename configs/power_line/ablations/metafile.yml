Models:
  - Name: hcdfi-dff123456_n_power-line
    Config: configs/power_line/ablations/hcdfi-dff123456_n_power-line.py
  - Name: hcdfi-dff26_n_power-line
    Config: configs/power_line/ablations/hcdfi-dff26_n_power-line.py
  - Name: hcdfi-dff3456_n_power-line
    Config: configs/power_line/ablations/hcdfi-dff3456_n_power-line.py
  - Name: hcdfi-dff35_n_power-line
    Config: configs/power_line/ablations/hcdfi-dff35_n_power-line.py
  - Name: hcdfi-dff456_n_power-line
    Config: configs/power_line/ablations/hcdfi-dff456_n_power-line.py
  - Name: hcdfi-dff56_n_power-line
    Config: configs/power_line/ablations/hcdfi-dff56_n_power-line.py
  - Name: hcdfi-dff6_n_power-line
    Config: configs/power_line/ablations/hcdfi-dff6_n_power-line.py
  - Name: hcdfi-three-sources_n_power-line
    Config: configs/power_line/ablations/hcdfi-three-sources_n_power-line.py
  - Name: yolov8-cdh_n_power-line
    Config: configs/power_line/ablations/yolov8-cdh_n_power-line.py
  - Name: yolov8-dff_n_power-line
    Config: configs/power_line/ablations/yolov8-dff_n_power-line.py
  - Name: yolov8-fasff-dff-cdh_n_power-line
    Config: configs/power_line/ablations/yolov8-fasff-dff-cdh_n_power-line.py
  - Name: yolov8-fasff-dff_n_power-line
    Config: configs/power_line/ablations/yolov8-fasff-dff_n_power-line.py
  - Name: yolov8-fasff_n_power-line
    Config: configs/power_line/ablations/yolov8-fasff_n_power-line.py
  - Name: yolov8-inner-ciou_n_power-line
    Config: configs/power_line/ablations/yolov8-inner-ciou_n_power-line.py
  - Name: yolov8-p6_n_power-line
    Config: configs/power_line/ablations/yolov8-p6_n_power-line.py
