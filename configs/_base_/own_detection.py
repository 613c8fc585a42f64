# The recipe of the detectors that `expand-mm init` offers. The config that it writes adds the data and the sizes.
_base_ = 'detection.py'

# Only the configs of format version 2 inherit these pipelines. Later ones hold their own.
load, resize = dict(type='LoadImageFromFile'), dict(type='Resize', scale=None, keep_ratio=False, interpolation='area')
train_pipeline = [
    load,
    dict(type='LoadAnnotations'),
    resize,
    dict(type='RandomShift', prob=0.75, max_shift_px=16),
    dict(type='FilterAnnotations', min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackDetInputs')]
train_dataloader = dict(batch_size=8, sampler=dict(type='DefaultSampler', shuffle=True))
val_dataloader = test_dataloader = dict(batch_size=8, sampler=dict(type='DefaultSampler', shuffle=False))
val_evaluator = test_evaluator = dict(type='VOCMetric', eval_mode='area')
cache_images = True

train_cfg = dict(type='EpochBasedTrainLoop')
# AdamW, since the loss is a sum over boxes, and SGD's best rate would depend on how many an image has.
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.005, weight_decay=0.05, foreach=True))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='PolyLR', power=0.9, convert_to_iter_based=True),
]
del load, resize
