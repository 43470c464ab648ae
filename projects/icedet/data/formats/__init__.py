"""Readers and writers of COCO, YOLO, Pascal VOC and LabelMe labels."""
