_base_ = 'unet_short.py'

optim_wrapper = dict(optimizer=dict(_delete_=True, type='AdamW', lr=0.02, weight_decay=0.05, foreach=True))
