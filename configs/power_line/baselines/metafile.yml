Models:
  - Name: asf-yolo_n_power-line
    Config: configs/power_line/baselines/asf-yolo_n_power-line.py
  - Name: faster-rcnn_r50_power-line
    Config: configs/power_line/baselines/faster-rcnn_r50_power-line.py
  - Name: gold-yolo_n_power-line
    Config: configs/power_line/baselines/gold-yolo_n_power-line.py
  - Name: hyper-yolo_t_power-line
    Config: configs/power_line/baselines/hyper-yolo_t_power-line.py
  - Name: rtdetr_l_power-line
    Config: configs/power_line/baselines/rtdetr_l_power-line.py
  - Name: rtdetr_r18_power-line
    Config: configs/power_line/baselines/rtdetr_r18_power-line.py
  - Name: ssd_vgg16_power-line
    Config: configs/power_line/baselines/ssd_vgg16_power-line.py
  - Name: tood_r50_power-line
    Config: configs/power_line/baselines/tood_r50_power-line.py
  - Name: yolo11_n_power-line
    Config: configs/power_line/baselines/yolo11_n_power-line.py
  - Name: yolov10_n_power-line
    Config: configs/power_line/baselines/yolov10_n_power-line.py
  - Name: yolov3-tiny_power-line
    Config: configs/power_line/baselines/yolov3-tiny_power-line.py
  - Name: yolov3_d53_power-line
    Config: configs/power_line/baselines/yolov3_d53_power-line.py
  - Name: yolov5-improved_n_power-line
    Config: configs/power_line/baselines/yolov5-improved_n_power-line.py
  - Name: yolov5-p6_n_power-line
    Config: configs/power_line/baselines/yolov5-p6_n_power-line.py
  - Name: yolov5_n_power-line
    Config: configs/power_line/baselines/yolov5_n_power-line.py
  - Name: yolov6_n_power-line
    Config: configs/power_line/baselines/yolov6_n_power-line.py
  - Name: yolov7_tiny_power-line
    Config: configs/power_line/baselines/yolov7_tiny_power-line.py
  - Name: yolov9_t_power-line
    Config: configs/power_line/baselines/yolov9_t_power-line.py
