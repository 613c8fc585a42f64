_base_ = 'unet_short.py'

expand = dict(type='CK', r=4)
