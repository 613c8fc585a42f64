# A dense detector: three stages of a ResNet-18 at a quarter of its width, under a YOLO head. Every class is stock.
_base_ = ['../_base_/detection.py', '../_base_/yolo.py', '../_base_/voc_small.py']

model = dict(
    backbone=dict(
        type='ResNet',
        depth=18,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        norm_eval=False,  # mmdet freezes the batch norms by default, which suits only pretrained weights.
    ),
    bbox_head=dict(
        num_classes=20,
        in_channels=[64],
        out_channels=[128],
        featmap_strides=[16],
        anchor_generator=dict(base_sizes=[[(20, 28), (48, 64), (96, 92)]], strides=[16]),
    ),
    test_cfg=dict(score_thr=0.02),
)
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=24, val_interval=24)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=5e-4, momentum=0.9, weight_decay=5e-4))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=100),
    dict(type='PolyLR', power=0.9, convert_to_iter_based=True),
]
