__import__('expand_mm')  # for mmdet's and mmseg's own scripts; a child config's custom_imports cannot replace this
precision_recall = dict(score_thr=0.5)
channels_last = True
