# MobileNetV4-small from a stride of 2 to 16, under a narrow FPN and its segmentation head.
_base_ = '../_base_/segmentation.py'

layers = dict(norm_cfg=dict(type='BN'), act_cfg=dict(type='ReLU'))
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        test_cfg=dict(size_divisor=16),
    ),
    backbone=dict(type='TimmBackbone', name='mobilenetv4_conv_small.e2400_r224_in1k', out_indices=(0, 1, 2, 3)),
    neck=dict(type='FPN', in_channels=[32, 32, 64, 96], out_channels=24, num_outs=4, **layers),
    decode_head=dict(
        type='FPNHead',
        in_channels=[24] * 4,
        in_index=[0, 1, 2, 3],
        feature_strides=[2, 4, 8, 16],
        channels=24,
        dropout_ratio=0,
        # Lovász's loss gives each class the same weight, however few its pixels.
        loss_decode=[dict(type='CrossEntropyLoss'), dict(type='LovaszLoss', reduction='none')],
        **layers,
    ),
    test_cfg=dict(mode='whole'),
)
train_dataloader = dict(batch_size=8)
cache_images = True
optim_wrapper = dict(
    optimizer=dict(type='AdamW', lr=0.008, weight_decay=0.05, foreach=True),
    paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='PolyLR', power=0.9, by_epoch=False),
]
del layers
