_base_ = 'unet_w32.py'

expand = dict(type='CK', r=4)
