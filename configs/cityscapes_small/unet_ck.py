_base_ = 'unet.py'

expand = dict(type='CK', r=4)
