_base_ = 'resnet18_finetune.py'

expand = dict(type='CK', r=4)
