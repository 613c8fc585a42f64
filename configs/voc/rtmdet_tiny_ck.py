_base_ = 'rtmdet_tiny.py'

expand = dict(type='CK', r=4)
