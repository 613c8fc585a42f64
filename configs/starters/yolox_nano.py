_base_ = ['../_base_/own_detection.py', '../_base_/yolox_nano.py']
