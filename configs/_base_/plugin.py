custom_imports = dict(imports=['expand_mm'])  # for mmdet's and mmseg's own scripts
precision_recall = dict(score_thr=0.5)
channels_last = True
