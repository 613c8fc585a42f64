# mmdet's RTMDet-tiny on VOC07+12, with its optimizer and schedule. It downloads an ImageNet backbone.
_base_ = ['mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py', '../_base_/plugin.py', '../_base_/voc.py']

model = dict(bbox_head=dict(num_classes=20))
# PipelineSwitchHook cannot reach into joined data sets, so the mosaic-free second stage runs throughout.
train_dataloader = dict(
    dataset=dict(
        type='MultiImageMixDataset', dataset=_base_.voc.train, pipeline=_base_.train_pipeline_stage2[2:], _delete_=True
    )
)
custom_hooks = _base_.custom_hooks[:1]
val_dataloader = test_dataloader = dict(dataset=dict(_base_.voc.test, pipeline=_base_.test_pipeline, _delete_=True))
val_evaluator = test_evaluator = dict(type='VOCMetric', eval_mode='11points', _delete_=True)
