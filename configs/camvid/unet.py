_base_ = ['../_base_/segmentation.py', '../_base_/unet.py', '../_base_/camvid.py']

model = dict(
    data_preprocessor=dict(size=(80, 64), seg_pad_val=11),
    decode_head=dict(num_classes=11, ignore_index=11),
)
train_cfg = dict(type='IterBasedTrainLoop', max_iters=3000, val_interval=1000)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1, momentum=0.9, weight_decay=5e-4))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='PolyLR', power=0.9, by_epoch=False),
]
