# The first two stages of YOLOX-nano's backbone, under the same head. Past the stem, its 3x3 convs are depthwise.
_base_ = 'resnet.py'

stages = [[64, 128, 3, True, False], [128, 256, 9, True, False]]
model = dict(
    backbone=dict(
        _delete_=True,
        type='CSPDarknet',
        arch_ovewrite=stages,  # mmdet's spelling
        deepen_factor=0.33,
        widen_factor=0.25,
        use_depthwise=True,
        out_indices=(2,),
    ),
    bbox_head=dict(in_channels=[64]),
)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
del stages
