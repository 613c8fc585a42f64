# YOLO-LITE with no batch norm, on BCCD. Its one level has a stride of 32, which is coarse for platelets.
_base_ = ['../_base_/detection.py', '../_base_/yolo_lite.py', '../_base_/bccd.py', '../_base_/bccd_schedule.py']

model = dict(bbox_head=dict(num_classes=3, anchor_generator=dict(base_sizes=[[(14, 19), (36, 47), (70, 86)]])))
train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[2]['scale'] = test_pipeline[1]['scale'] = (224, 224)
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_epochs=8, val_interval=4)
optim_wrapper = dict(optimizer=dict(lr=1.25e-4))
