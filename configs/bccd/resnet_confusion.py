_base_ = 'resnet.py'

custom_hooks = [dict(type='GradientConfusionHook', pairs=30, interval=3)]
