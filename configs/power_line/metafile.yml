Models:
  - Name: hcdfi_n_power-line
    Config: configs/power_line/hcdfi_n_power-line.py
  - Name: icedet_n_power-line
    Config: configs/power_line/icedet_n_power-line.py
  - Name: yolov8_n_power-line
    Config: configs/power_line/yolov8_n_power-line.py
