_base_ = 'yolox_nano.py'

expand = dict(type='CK', r=4)
