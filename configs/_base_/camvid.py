# CamVid in the SegNet layout: train, trainannot, val, valannot, test and testannot under data/camvid.
# Its void label is 11. The images may have any size.
dataset = dict(
    type='BaseSegDataset',
    data_root='data/camvid',
    img_suffix='.png',
    ignore_index=11,
    metainfo=dict(
        classes=(
            'sky', 'building', 'pole', 'road', 'pavement', 'tree', 'sign', 'fence', 'car', 'pedestrian', 'bicyclist',
        ),
        palette=[
            [128, 128, 128], [128, 0, 0], [192, 192, 128], [128, 64, 128], [60, 40, 222], [128, 128, 0],
            [192, 128, 128], [64, 64, 128], [64, 0, 128], [64, 64, 0], [0, 128, 192],
        ],
    ),
)  # fmt: skip
load = dict(type='LoadImageFromFile')
resize = dict(type='Resize', scale=(128, 96), keep_ratio=False, interpolation='area')
train_pipeline = [
    load,
    dict(type='LoadAnnotations'),
    resize,
    dict(type='RandomCrop', crop_size=(80, 64)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackSegInputs'),
]
# Labels are loaded after the resize, so predictions are scored at the labels' own size.
test_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackSegInputs')]

train_dataloader = dict(
    batch_size=4,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(dataset, data_prefix=dict(img_path='train', seg_map_path='trainannot'), pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=8,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(dataset, data_prefix=dict(img_path='val', seg_map_path='valannot'), pipeline=test_pipeline),
)
test_dataloader = dict(
    val_dataloader, dataset=dict(val_dataloader['dataset'], data_prefix=dict(img_path='test', seg_map_path='testannot'))
)
val_evaluator = test_evaluator = dict(type='IoUMetric', ignore_index=11)
cache_images = True
del dataset, load, resize
