# Half as wide as unet.py, and a third as long: quick enough to compare over many seeds.
_base_ = 'unet.py'

model = dict(backbone=dict(base_channels=8), decode_head=dict(in_channels=8, channels=8))
train_cfg = dict(max_iters=1000, val_interval=500)
optim_wrapper = dict(optimizer=dict(lr=0.2))
