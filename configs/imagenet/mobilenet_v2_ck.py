_base_ = 'mobilenet_v2.py'

expand = dict(type='CK', r=4)
