# Three stages of a ResNet-18 at a quarter of its width, under YOLOv3's neck and head on two levels.
_base_ = ['../_base_/own_detection.py', '../_base_/yolo.py']

model = dict(
    backbone=dict(
        type='ResNet',
        depth=18,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        norm_eval=False,  # mmdet freezes the batch norms by default, which suits only pretrained weights.
    ),
    neck=dict(type='YOLOV3Neck', num_scales=2, in_channels=[64, 32], out_channels=[32, 16]),
    bbox_head=dict(
        in_channels=[32, 16], out_channels=[64, 64], featmap_strides=[16, 8], anchor_generator=dict(strides=[16, 8])
    ),
)
