# MobileNetV4-small under a narrow FPN and RTMDet's anchor-free head. It has only convs, batch norms and ReLUs.
_base_ = '../_base_/own_detection.py'

layers = dict(norm_cfg=dict(type='BN'), act_cfg=dict(type='ReLU'))
model = dict(
    type='SingleStageDetector',
    data_preprocessor=dict(
        type='DetDataPreprocessor', mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(type='TimmBackbone', name='mobilenetv4_conv_small.e2400_r224_in1k', out_indices=(2, 3, 4)),
    neck=dict(type='FPN', in_channels=[64, 96, 960], out_channels=48, num_outs=3, **layers),
    bbox_head=dict(
        type='RTMDetSepBNHead',
        in_channels=48,
        feat_channels=48,
        stacked_convs=1,
        share_conv=False,
        exp_on_reg=True,
        with_objectness=False,
        anchor_generator=dict(type='MlvlPointGenerator', offset=0, strides=[8, 16, 32]),
        bbox_coder=dict(type='DistancePointBBoxCoder'),
        loss_cls=dict(type='QualityFocalLoss', use_sigmoid=True, beta=2.0),
        loss_bbox=dict(type='GIoULoss', loss_weight=2.0),
        **layers,
    ),
    train_cfg=dict(
        assigner=dict(type='DynamicSoftLabelAssigner', topk=13), allowed_border=-1, pos_weight=-1, debug=False
    ),
    test_cfg=dict(nms_pre=1000, score_thr=0.02, nms=dict(type='nms', iou_threshold=0.5), max_per_img=100),
)
train_dataloader = dict(batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=0.004), paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0))
del layers
