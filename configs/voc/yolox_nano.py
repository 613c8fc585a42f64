# mmdet's YOLOX-nano, with its recipe, on VOC07+12.
_base_ = ['mmdet::yolox/yolox_nano_8xb8-300e_coco.py', '../_base_/plugin.py', '../_base_/voc.py']

model = dict(bbox_head=dict(num_classes=20))
train_dataloader = dict(dataset=dict(dataset=dict(_base_.voc.train, _delete_=True)))
val_dataloader = test_dataloader = dict(dataset=dict(_base_.voc.test, pipeline=_base_.test_pipeline, _delete_=True))
val_evaluator = test_evaluator = dict(type='VOCMetric', eval_mode='11points', _delete_=True)
