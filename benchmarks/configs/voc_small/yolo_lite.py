# The model and the recipe of voc/yolo_lite on the reduced VOC2007: 128x128 crops of 160x160 images, for 12 epochs.
_base_ = [
    '../../../configs/_base_/detection.py',
    '../../../configs/_base_/yolo_lite.py',
    '../../../configs/_base_/voc_small.py',
]

anchors = [[(14, 20), (37, 51), (63, 103), (120, 69), (137, 131)]]
model = dict(bbox_head=dict(num_classes=20, anchor_generator=dict(base_sizes=anchors)))
train_pipeline = _base_.train_pipeline
test_pipeline = _base_.test_pipeline
train_pipeline[2]['scale'] = test_pipeline[1]['scale'] = (160, 160)
train_pipeline[3]['crop_size'] = (128, 128)
train_dataloader = dict(batch_size=32, dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12, val_interval=12)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4), clip_grad=dict(max_norm=35))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='PolyLR', power=0.9, convert_to_iter_based=True),
]
