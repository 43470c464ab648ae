Models:
  - Name: asf-yolo_n_sea-ice
    Config: configs/sea_ice/baselines/asf-yolo_n_sea-ice.py
  - Name: faster-rcnn_r50_sea-ice
    Config: configs/sea_ice/baselines/faster-rcnn_r50_sea-ice.py
  - Name: gold-yolo_n_sea-ice
    Config: configs/sea_ice/baselines/gold-yolo_n_sea-ice.py
  - Name: hyper-yolo_t_sea-ice
    Config: configs/sea_ice/baselines/hyper-yolo_t_sea-ice.py
  - Name: rtdetr_l_sea-ice
    Config: configs/sea_ice/baselines/rtdetr_l_sea-ice.py
  - Name: rtdetr_r18_sea-ice
    Config: configs/sea_ice/baselines/rtdetr_r18_sea-ice.py
  - Name: ssd_vgg16_sea-ice
    Config: configs/sea_ice/baselines/ssd_vgg16_sea-ice.py
  - Name: tood_r50_sea-ice
    Config: configs/sea_ice/baselines/tood_r50_sea-ice.py
  - Name: yolo11_n_sea-ice
    Config: configs/sea_ice/baselines/yolo11_n_sea-ice.py
  - Name: yolov10_n_sea-ice
    Config: configs/sea_ice/baselines/yolov10_n_sea-ice.py
  - Name: yolov3-tiny_sea-ice
    Config: configs/sea_ice/baselines/yolov3-tiny_sea-ice.py
  - Name: yolov3_d53_sea-ice
    Config: configs/sea_ice/baselines/yolov3_d53_sea-ice.py
  - Name: yolov5-improved_n_sea-ice
    Config: configs/sea_ice/baselines/yolov5-improved_n_sea-ice.py
  - Name: yolov5-p6_n_sea-ice
    Config: configs/sea_ice/baselines/yolov5-p6_n_sea-ice.py
  - Name: yolov5_n_sea-ice
    Config: configs/sea_ice/baselines/yolov5_n_sea-ice.py
  - Name: yolov6_n_sea-ice
    Config: configs/sea_ice/baselines/yolov6_n_sea-ice.py
  - Name: yolov7_tiny_sea-ice
    Config: configs/sea_ice/baselines/yolov7_tiny_sea-ice.py
  - Name: yolov9_t_sea-ice
    Config: configs/sea_ice/baselines/yolov9_t_sea-ice.py
