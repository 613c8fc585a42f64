_base_ = 'unet_w16.py'

expand = dict(type='CK', r=4)
