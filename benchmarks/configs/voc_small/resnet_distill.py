# The detector, taught by itself after its whole schedule with CK.
_base_ = '../../../configs/voc_small/resnet.py'

model = dict(
    _delete_=True,
    type='Distiller',
    student={{_base_.model}},
    teacher_config='configs/voc_small/resnet.py',
    teacher_checkpoint='work_dirs/study/voc_small/resnet/teacher/final_merged.pth',
)
