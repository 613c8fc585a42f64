# voc/yolo_lite as shipped, on the lists of the reduced VOC2007 and for 40 of its 160 epochs.
_base_ = '../../../configs/voc/yolo_lite.py'

root = dict(data_root='data/voc2007_small')
train = dict(_base_.voc.train.datasets[0], **root, ann_file='VOC2007/ImageSets/Main/train.txt')
train_dataloader = dict(num_workers=0, dataset=dict(dataset=dict(datasets=[train])))
val_dataloader = dict(num_workers=0, dataset=dict(root, ann_file='VOC2007/ImageSets/Main/val.txt'))
test_dataloader = dict(num_workers=0, dataset=root)
train_cfg = dict(max_epochs=40)
del root, train
