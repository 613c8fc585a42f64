# The paper's segmentation experiment. On the reduced sets of docs/paper.md, its CL does best at a rate of 0.02 to 0.03.
_base_ = 'unet_w16.py'

expand = dict(type='CL', r=4, init='paper')
