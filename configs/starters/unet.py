# The U-Net that `expand-mm init` offers. The config that it writes adds the data and the sizes.
_base_ = ['../_base_/segmentation.py', '../_base_/unet.py']

# Only the configs of format version 2 inherit these pipelines. Later ones hold their own.
load, resize = dict(type='LoadImageFromFile'), dict(type='Resize', scale=None, keep_ratio=False, interpolation='area')
train_pipeline = [
    load,
    dict(type='LoadAnnotations'),
    resize,
    dict(type='RandomCrop', crop_size=None),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackSegInputs'),
]
test_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackSegInputs')]
train_dataloader = dict(batch_size=4, sampler=dict(type='InfiniteSampler', shuffle=True))
val_dataloader = test_dataloader = dict(batch_size=8, sampler=dict(type='DefaultSampler', shuffle=False))
val_evaluator = test_evaluator = dict(type='IoUMetric')
cache_images = True

train_cfg = dict(type='IterBasedTrainLoop')
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1, momentum=0.9, weight_decay=5e-4))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='PolyLR', power=0.9, by_epoch=False),
]
del load, resize
