_base_ = 'resnet_distill.py'

expand = dict(type='CK', r=4)
