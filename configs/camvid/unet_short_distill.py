# The short U-Net, taught by the wider one. Train that first: python tools/train.py configs/camvid/unet_ck.py
_base_ = 'unet_short.py'

model = dict(
    _delete_=True,
    type='Distiller',
    student={{_base_.model}},
    teacher_config='configs/camvid/unet.py',
    teacher_checkpoint='work_dirs/unet_ck/final_merged.pth',
)
