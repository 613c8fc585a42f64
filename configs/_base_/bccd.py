# BCCD in its own VOC layout: Annotations, JPEGImages and ImageSets/Main under data/bccd.
dataset = dict(
    type='XMLDataset',
    data_root='data/bccd',
    data_prefix=dict(sub_data_root=''),
    metainfo=dict(classes=('RBC', 'WBC', 'Platelets'), palette=[(220, 20, 60), (0, 90, 230), (250, 170, 30)]),
)
load = dict(type='LoadImageFromFile')
resize = dict(type='Resize', scale=(160, 120), keep_ratio=False, interpolation='area')
train_pipeline = [
    load,
    dict(type='LoadAnnotations'),
    resize,
    dict(type='FilterAnnotations', min_gt_bbox_wh=(1, 1)),  # two of the boxes have no area
    dict(type='RandomFlip', prob=0.75, direction=['horizontal', 'vertical', 'diagonal']),
    dict(type='PackDetInputs'),
]
# Labels are loaded after the resize, so they stay in the pixels of the original, as predictions do.
test_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackDetInputs')]

train_dataloader = dict(
    batch_size=4,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(dataset, ann_file='ImageSets/Main/train.txt', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=8,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(dataset, ann_file='ImageSets/Main/val.txt', pipeline=test_pipeline, test_mode=True),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader['dataset'], ann_file='ImageSets/Main/test.txt'))
val_evaluator = test_evaluator = dict(type='VOCMetric', eval_mode='area')
cache_images = True
del dataset, load, resize
