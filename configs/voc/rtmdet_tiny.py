# mmdet's RTMDet-tiny on VOC07+12, with its optimizer and schedule. It downloads an ImageNet backbone.
_base_ = ['mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py', '../_base_/plugin.py', '../_base_/voc.py']

model = dict(bbox_head=dict(num_classes=20))
# PipelineSwitchHook cannot reach into joined data sets, so the mosaic-free second stage runs throughout.
# That wrapper retries an empty crop on the same image and then raises, so empty crops are kept.
train_pipeline = [
    dict(step, allow_negative_crop=True) if step['type'] == 'RandomCrop' else step
    for step in _base_.train_pipeline_stage2[2:]
]
train_dataloader = dict(
    dataset=dict(type='MultiImageMixDataset', dataset=_base_.voc.train, pipeline=train_pipeline, _delete_=True)
)
auto_scale_lr = dict(base_batch_size=256)  # mmdet's rate is for 8 GPUs with 32 images each
custom_hooks = _base_.custom_hooks[:1]
val_dataloader = test_dataloader = dict(dataset=dict(_base_.voc.test, pipeline=_base_.test_pipeline, _delete_=True))
val_evaluator = test_evaluator = dict(type='VOCMetric', eval_mode='11points', _delete_=True)
