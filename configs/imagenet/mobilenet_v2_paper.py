# The paper expands the stem and the four depthwise convs that have a stride.
_base_ = 'mobilenet_v2.py'

expand = dict(type='CL', r=4, init='paper', include=['backbone.conv1', 'backbone.layer[2346].0'])
