# Half as wide as unet.py, and a quarter of its size.
_base_ = 'unet.py'

model = dict(backbone=dict(base_channels=8), decode_head=dict(in_channels=8, channels=8))
