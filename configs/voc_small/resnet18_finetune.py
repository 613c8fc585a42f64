# Three stages of an ImageNet ResNet-18, fine-tuned for two epochs under a new head. It downloads the backbone.
_base_ = 'resnet.py'

model = dict(
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(
        base_channels=64, norm_eval=True, init_cfg=dict(type='Pretrained', checkpoint='torchvision://resnet18')
    ),
    bbox_head=dict(in_channels=[256]),
)
train_cfg = dict(max_epochs=2, val_interval=2)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
