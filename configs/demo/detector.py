# The BCCD detector on the demo's synthetic scenes, which `expand-mm demo` writes in the VOC layout.
_base_ = '../bccd/resnet_ck.py'

scenes = dict(
    type='VOCDataset',
    data_root='scenes/VOCdevkit',
    data_prefix=dict(sub_data_root='VOC2007'),
    metainfo=dict(classes=('ring', 'square', 'triangle')),
)
train_dataloader = dict(dataset=dict(scenes, ann_file='VOC2007/ImageSets/Main/trainval.txt'))
val_dataloader = test_dataloader = dict(dataset=dict(scenes, ann_file='VOC2007/ImageSets/Main/test.txt'))
val_evaluator = test_evaluator = dict(eval_mode='11points')
train_cfg = dict(max_epochs=10, val_interval=10)
del scenes
