_base_ = '../_base_/imagenet.py'

model = dict(backbone=dict(type='MobileNetV1'), head=dict(in_channels=1024))
