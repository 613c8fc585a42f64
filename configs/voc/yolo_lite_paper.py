# The paper's detection experiment. On the reduced sets of docs/paper.md, its CL does best at the plain rate.
_base_ = 'yolo_lite.py'

expand = dict(type='CL', r=4, init='paper')
