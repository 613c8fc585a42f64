# ImageNet under data/imagenet, with the paper's recipe on one GPU. A config adds the backbone and the head's width.
_base_ = 'runtime.py'

default_scope = 'mmpretrain'
default_hooks = dict(checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=2))
model = dict(
    type='ImageClassifier',
    data_preprocessor=dict(type='ClsDataPreprocessor', mean=[123.7, 116.3, 103.5], std=[58.4, 57.1, 57.4], to_rgb=True),
    neck=dict(type='GlobalAveragePooling'),
    head=dict(type='LinearClsHead', num_classes=1000),
)
dataset = dict(type='ImageNet', data_root='data/imagenet')
load, pack = dict(type='LoadImageFromFile'), dict(type='PackInputs')
train_pipeline = [load, dict(type='RandomResizedCrop', scale=224), dict(type='RandomFlip', prob=0.5), pack]
test_pipeline = [load, dict(type='ResizeEdge', scale=256), dict(type='CenterCrop', crop_size=224), pack]
loader = dict(batch_size=256, num_workers=12, collate_fn=dict(type='default_collate'))
train_dataloader = dict(
    loader,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(dataset, data_prefix='train', pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(
    loader,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(dataset, data_prefix='val', pipeline=test_pipeline),
)
val_evaluator = test_evaluator = dict(type='Accuracy', topk=(1, 5))

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=90, val_interval=1)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1, momentum=0.9, nesterov=True, weight_decay=1e-4))
param_scheduler = [dict(type='StepLR', step_size=30, gamma=0.1)]
auto_scale_lr = dict(base_batch_size=256)
del dataset, load, pack, loader
