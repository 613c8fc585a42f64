train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12, val_interval=6)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=5e-4, momentum=0.9, weight_decay=5e-4))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='PolyLR', power=0.9, convert_to_iter_based=True),
]
