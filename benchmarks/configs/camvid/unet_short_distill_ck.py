_base_ = 'unet_short_distill.py'

expand = dict(type='CK', r=4)
