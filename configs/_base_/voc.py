# The VOC07+12 split under data/VOCdevkit: both trainval sets, and the 2007 test set. A config adds the pipelines.
voc = dict(
    train=dict(
        type='ConcatDataset',
        ignore_keys=['dataset_type'],
        datasets=[
            dict(
                type='VOCDataset',
                data_root='data/VOCdevkit',
                ann_file=f'{year}/ImageSets/Main/trainval.txt',
                data_prefix=dict(sub_data_root=year),
                filter_cfg=dict(filter_empty_gt=True),
                pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')],
            )
            for year in ('VOC2007', 'VOC2012')
        ],
    ),
    test=dict(
        type='VOCDataset',
        data_root='data/VOCdevkit',
        ann_file='VOC2007/ImageSets/Main/test.txt',
        data_prefix=dict(sub_data_root='VOC2007'),
        test_mode=True,
    ),
)
