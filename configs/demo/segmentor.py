# A Cityscapes U-Net, 8 wide, on the demo's synthetic scenes, which `expand-mm demo` writes in that layout.
_base_ = '../cityscapes/unet_w16_ck.py'

model = dict(
    data_preprocessor=dict(size=(64, 128)), backbone=dict(base_channels=8), decode_head=dict(in_channels=8, channels=8)
)
pipeline = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackSegInputs')]
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(data_root='scenes/cityscapes', pipeline=pipeline))
val_dataloader = test_dataloader = dict(num_workers=0, dataset=dict(data_root='scenes/cityscapes', pipeline=pipeline))
train_cfg = dict(max_iters=300, val_interval=300)
optim_wrapper = dict(optimizer=dict(lr=0.05))
param_scheduler = [dict(type='PolyLR', power=0.9, by_epoch=False)]
default_hooks = dict(visualization=dict(interval=4))
