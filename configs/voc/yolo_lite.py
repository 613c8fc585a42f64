# YOLO-LITE as published: a 224x224 input and no batch norm. The anchors and the recipe are our own.
_base_ = ['../_base_/detection.py', '../_base_/yolo_lite.py', '../_base_/voc.py']

model = dict(
    bbox_head=dict(
        num_classes=20, anchor_generator=dict(base_sizes=[[(20, 28), (52, 72), (88, 144), (168, 96), (192, 184)]])
    )
)
resize = dict(type='Resize', scale=(224, 224), keep_ratio=False)
train_pipeline = [
    dict(type='PhotoMetricDistortion'),
    dict(type='Expand', mean=[128, 128, 128], ratio_range=(1, 2)),
    dict(type='MinIoURandomCrop'),
    resize,
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [dict(type='LoadImageFromFile'), resize, dict(type='LoadAnnotations'), dict(type='PackDetInputs')]
train_dataloader = dict(
    batch_size=32,
    num_workers=4,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(type='MultiImageMixDataset', dataset=_base_.voc.train, pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(
    batch_size=32,
    num_workers=4,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(_base_.voc.test, pipeline=test_pipeline),
)
val_evaluator = test_evaluator = dict(type='VOCMetric', eval_mode='11points')

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=160, val_interval=10)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4), clip_grad=dict(max_norm=35))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=1000),
    dict(type='PolyLR', power=0.9, convert_to_iter_based=True),
]
