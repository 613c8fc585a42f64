# mmseg's UNet, four stages deep and 16 channels wide, with a 1x1 classifier. A config adds the classes and the crop.
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[110, 110, 110],
        std=[70, 70, 70],
        bgr_to_rgb=True,
        test_cfg=dict(size_divisor=8),
    ),
    backbone=dict(
        type='UNet',
        base_channels=16,
        num_stages=4,
        strides=(1, 1, 1, 1),
        enc_num_convs=(2, 2, 2, 2),
        dec_num_convs=(1, 1, 1),
        downsamples=(True, True, True),
        enc_dilations=(1, 1, 1, 1),
        dec_dilations=(1, 1, 1),
        upsample_cfg=dict(type='InterpConv', conv_first=True, upsample_cfg=dict(scale_factor=2, mode='nearest')),
    ),
    decode_head=dict(type='FCNHead', in_channels=16, channels=16, num_convs=0, concat_input=False, dropout_ratio=0),
    test_cfg=dict(mode='whole'),
)
