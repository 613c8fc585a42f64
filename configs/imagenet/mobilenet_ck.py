_base_ = 'mobilenet.py'

expand = dict(type='CK', r=4)
