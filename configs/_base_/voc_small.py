# The reduced VOC2007 of docs/configs.md, under data/voc2007_small. Models train on 112x112 crops of 128x128 images.
dataset = dict(type='VOCDataset', data_root='data/voc2007_small', data_prefix=dict(sub_data_root='VOC2007'))
load = dict(type='LoadImageFromFile')
resize = dict(type='Resize', scale=(128, 128), keep_ratio=False, interpolation='area')
train_pipeline = [
    load,
    dict(type='LoadAnnotations'),
    resize,
    dict(type='RandomCrop', crop_size=(112, 112), allow_negative_crop=True),
    dict(type='FilterAnnotations', min_gt_bbox_wh=(2, 2), keep_empty=False),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackDetInputs')]

train_dataloader = dict(
    batch_size=16,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(dataset, ann_file='VOC2007/ImageSets/Main/train.txt', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=32,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(dataset, ann_file='VOC2007/ImageSets/Main/val.txt', pipeline=test_pipeline, test_mode=True),
)
test_dataloader = dict(
    val_dataloader, dataset=dict(val_dataloader['dataset'], ann_file='VOC2007/ImageSets/Main/test.txt')
)
val_evaluator = test_evaluator = dict(type='VOCMetric', eval_mode='11points')
cache_images = True
del dataset, load, resize
