_base_ = 'yolo_lite.py'

expand = dict(type='CK', r=4)
