_base_ = 'plugin.py'

env_cfg = dict(mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0), dist_cfg=dict(backend='nccl'))
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
