# The first half of a nonlinear start. Go on with resnet_ck.py and --cfg-options load_from=CKPT.
_base_ = 'resnet_ck.py'

expand = dict(act_cfg=dict(type='LeakyReLU', negative_slope=0.1))
