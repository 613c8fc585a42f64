_base_ = 'resnet.py'

expand = dict(type='CK', r=4)
