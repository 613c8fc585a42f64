# The first two stages of a ResNet-18 at a quarter of its width, under a YOLO head. Every class is stock.
_base_ = ['../_base_/detection.py', '../_base_/yolo.py', '../_base_/bccd.py', '../_base_/bccd_schedule.py']

model = dict(
    backbone=dict(
        type='ResNet',
        depth=18,
        base_channels=16,
        num_stages=2,
        strides=(1, 2),
        dilations=(1, 1),
        out_indices=(1,),
        norm_eval=False,  # mmdet freezes the batch norms by default, which suits only pretrained weights.
    ),
    bbox_head=dict(
        num_classes=3,
        in_channels=[32],
        out_channels=[64],
        featmap_strides=[8],
        anchor_generator=dict(base_sizes=[[(10, 10), (26, 25), (50, 46)]], strides=[8]),
    ),
)
