# A one-level YOLOv3 head. A config adds the backbone, the widths, the stride and the anchors.
model = dict(
    type='SingleStageDetector',
    data_preprocessor=dict(type='DetDataPreprocessor', mean=[128, 128, 128], std=[64, 64, 64], bgr_to_rgb=True),
    bbox_head=dict(
        type='YOLOV3Head',
        anchor_generator=dict(type='YOLOAnchorGenerator'),
        loss_cls=dict(type='CrossEntropyLoss', use_sigmoid=True, reduction='sum'),
        loss_conf=dict(type='CrossEntropyLoss', use_sigmoid=True, reduction='sum'),
        loss_xy=dict(type='CrossEntropyLoss', use_sigmoid=True, reduction='sum', loss_weight=2.0),
        loss_wh=dict(type='MSELoss', reduction='sum', loss_weight=2.0),
    ),
    train_cfg=dict(assigner=dict(type='GridAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5, min_pos_iou=0)),
    test_cfg=dict(
        nms_pre=1000, conf_thr=0.005, score_thr=0.05, nms=dict(type='nms', iou_threshold=0.45), max_per_img=100
    ),
)
