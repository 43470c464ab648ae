Models:
  - Name: yolov8-attention-evidence_n_sea-ice
    Config: configs/sea_ice/ablations/yolov8-attention-evidence_n_sea-ice.py
  - Name: yolov8-attention-shape-iou_n_sea-ice
    Config: configs/sea_ice/ablations/yolov8-attention-shape-iou_n_sea-ice.py
  - Name: yolov8-attention_n_sea-ice
    Config: configs/sea_ice/ablations/yolov8-attention_n_sea-ice.py
  - Name: yolov8-evidence_n_sea-ice
    Config: configs/sea_ice/ablations/yolov8-evidence_n_sea-ice.py
  - Name: yolov8-shape-iou-evidence_n_sea-ice
    Config: configs/sea_ice/ablations/yolov8-shape-iou-evidence_n_sea-ice.py
  - Name: yolov8-shape-iou_n_sea-ice
    Config: configs/sea_ice/ablations/yolov8-shape-iou_n_sea-ice.py
