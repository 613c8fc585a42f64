# YOLO-LITE's layers: our backbone, then the head's 3x3 conv to 256 and its 1x1 predictor.
# A config adds the classes and the anchors.
_base_ = 'yolo.py'

model = dict(
    backbone=dict(type='YOLOLite'),
    bbox_head=dict(
        in_channels=[128], out_channels=[256], featmap_strides=[32], norm_cfg=None, anchor_generator=dict(strides=[32])
    ),
)
