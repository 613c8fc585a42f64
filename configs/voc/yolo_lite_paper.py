# The paper's detection experiment. On BCCD, its CL does best at the plain rate: see docs/evidence/paper.md.
_base_ = 'yolo_lite.py'

expand = dict(type='CL', r=4, init='paper')
