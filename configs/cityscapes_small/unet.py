# A compact U-Net on the reduced Cityscapes of docs/configs.md, under data/cityscapes_small, at 128x64.
_base_ = ['../_base_/segmentation.py', '../_base_/unet.py']

model = dict(data_preprocessor=dict(size=(64, 64), seg_pad_val=255), decode_head=dict(num_classes=19))
dataset = dict(
    type='CityscapesDataset',
    data_root='data/cityscapes_small',
    data_prefix=dict(img_path='leftImg8bit/train', seg_map_path='gtFine/train'),
)
load = dict(type='LoadImageFromFile')
resize = dict(type='Resize', scale=(128, 64), keep_ratio=False, interpolation='area')
train_pipeline = [
    load,
    dict(type='LoadAnnotations'),
    resize,
    dict(type='RandomCrop', crop_size=(64, 64)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackSegInputs'),
]
test_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackSegInputs')]

# The official test split has no public labels. So val is the last 500 training images, and test is the official val.
train_dataloader = dict(
    batch_size=8,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(dataset, indices=2475, pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=10,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(dataset, indices=-500, pipeline=test_pipeline),
)
test_dataloader = dict(
    val_dataloader,
    dataset=dict(
        dataset, data_prefix=dict(img_path='leftImg8bit/val', seg_map_path='gtFine/val'), pipeline=test_pipeline
    ),
)
val_evaluator = test_evaluator = dict(type='IoUMetric')
cache_images = True

train_cfg = dict(type='IterBasedTrainLoop', max_iters=4000, val_interval=4000)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1, momentum=0.9, weight_decay=5e-4))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='PolyLR', power=0.9, by_epoch=False),
]
del dataset, load, resize
