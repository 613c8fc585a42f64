_base_ = 'depthwise.py'

expand = dict(type='CK', r=4)
