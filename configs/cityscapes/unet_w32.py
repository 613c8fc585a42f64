_base_ = 'unet_w16.py'

model = dict(backbone=dict(base_channels=32), decode_head=dict(in_channels=32, channels=32))
