_base_ = 'resnet_confusion.py'

expand = dict(type='CK', r=4)
