# The short U-Net, taught by the wider one.
_base_ = '../../../configs/camvid/unet_short.py'

model = dict(
    _delete_=True,
    type='Distiller',
    student={{_base_.model}},
    teacher_config='configs/camvid/unet.py',
    teacher_checkpoint='work_dirs/study/camvid/unet_short/teacher/final_merged.pth',
)
