# A depthwise detector: YOLOX-nano's backbone down to a stride of 16, under the same head.
_base_ = 'resnet.py'

model = dict(
    backbone=dict(
        _delete_=True, type='CSPDarknet', deepen_factor=0.33, widen_factor=0.25, use_depthwise=True, out_indices=(3,),
        arch_ovewrite=[[64, 128, 3, True, False], [128, 256, 9, True, False], [256, 512, 9, True, False]],  # sic
    ),
    bbox_head=dict(in_channels=[128]),
)  # fmt: skip
train_cfg = dict(max_epochs=18, val_interval=18)
optim_wrapper = dict(optimizer=dict(lr=2.5e-4))
