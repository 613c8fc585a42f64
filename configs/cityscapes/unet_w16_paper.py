# The paper's segmentation experiment. On the reduced set, its CL does best near this recipe's rate of 0.02.
_base_ = 'unet_w16.py'

expand = dict(type='CL', r=4, init='paper')
