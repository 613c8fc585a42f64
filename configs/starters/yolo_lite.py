# YOLO-LITE as published, with no batch norm. Its one level has a stride of 32, which suits large objects.
_base_ = ['../_base_/own_detection.py', '../_base_/yolo_lite.py']

optim_wrapper = dict(optimizer=dict(lr=0.001))
