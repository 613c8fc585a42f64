# The paper expands the stem and every depthwise conv.
_base_ = 'mobilenet.py'

expand = dict(type='CL', r=4, init='paper')
