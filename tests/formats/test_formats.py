"""Each label format gives the boxes, masks and classes that it shows."""

import base64
import io
import json

import numpy as np
import pytest
from folders import MASK, SIZE, coco, coco_folder, entries, first_mask, init, photo, put, voc_folder, xml
from PIL import Image
from pycocotools import mask as rle

BOX = [16, 12, 48, 36]
CORNERS = [[16, 12], [48, 12], [48, 36], [16, 36]]
FILLED = np.zeros(SIZE[::-1], np.uint8)
FILLED[12:36, 16:48] = 1
NAMES = [f'{index}.jpg' for index in range(8)]
YOLO_BOX, YOLO_POLYGON = '1 0.5 0.5 0.5 0.5', '1 .25 .25 .75 .25 .75 .75 .25 .75'


def yolo(root, line=YOLO_BOX, names=('data.yaml', 'names: [cat, dog]'), part=''):
    for name in NAMES:
        photo(root / 'images' / part / name)
        put((root / 'labels' / part / name).with_suffix('.txt'), line)
    if names:
        put(root / names[0], names[1])
    return root


def labelme(root, *shapes):
    for name in NAMES:
        content = dict(imagePath=f'..\\old\\{name}', imageWidth=SIZE[0], imageHeight=SIZE[1], shapes=shapes)
        put(photo(root / name).with_suffix('.json'), json.dumps(content))
    return root


def dog(kind, points, **more):
    return dict(label='dog', shape_type=kind, points=points, **more)


def cvat(root, shape):
    images = (
        f'<image name="{photo(root / "images" / name).name}" width="64" height="48">{shape}</image>' for name in NAMES
    )
    return put(root / 'annotations.xml', f'<annotations><version>1.1</version>{"".join(images)}</annotations>').parent


def outlined_coco(root, outline, **more):
    content = coco([photo(root / name).name for name in NAMES], ['dog'])
    for box in content['annotations']:
        box.update(dict(category_id=1, bbox=[16, 12, 32, 24], segmentation=outline) | more)
    return put(root / 'labels.json', json.dumps(content)).parent


def voc(root, text):
    for name in NAMES:
        put(photo(root / name).with_suffix('.xml'), text)
    return root


def table(root, titles, row):
    rows = [row.format(photo(root / 'images' / name).name) for name in NAMES]
    return put(root / 'boxes.csv', '\n'.join([titles, *rows])).parent


def png_text(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), 'PNG')
    return base64.b64encode(file.getvalue()).decode()


COMPRESSED = dict(size=[48, 64], counts=rle.encode(np.asfortranarray(FILLED))['counts'].decode())
RUNS = dict(size=[48, 64], counts=[16 * 48 + 12, *[24] * 63, 12 + 16 * 48])
CVAT_RUNS = ', '.join(['1, 32'] * 24)
HALVES = [dog('rectangle', [[left, 12], [left + 16, 36]], group_id=3) for left in (16, 32)]
OUTLINED = dict(
    yolo_polygon=lambda root: yolo(root, YOLO_POLYGON),
    labelme_polygon=lambda root: labelme(root, dog('polygon', CORNERS)),
    labelme_rectangle_drawn_backwards=lambda root: labelme(root, dog('rectangle', [[48, 36], [16, 12]])),
    labelme_group=lambda root: labelme(root, *HALVES, dog('point', [[1, 1]])),
    labelme_mask=lambda root: labelme(root, dog('mask', [[16, 12], [47, 35]], mask=png_text(FILLED[12:36, 16:48]))),
    cvat_box=lambda root: cvat(root, '<box label="dog" xtl="16" ytl="12" xbr="48" ybr="36"/><tag label="day"/>'),
    cvat_turned=lambda root: cvat(root, '<box label="dog" xtl="20" ytl="8" xbr="44" ybr="40" rotation="90"/>'),
    cvat_polygon=lambda root: cvat(root, '<polygon label="dog" points="16,12;48,12;48,36;16,36"/>'),
    cvat_mask=lambda root: cvat(
        root, f'<mask label="dog" left="15" top="12" width="33" height="24" rle="{CVAT_RUNS}"/>'
    ),
    coco_polygon=lambda root: outlined_coco(root, [np.ravel(CORNERS).tolist()]),
    coco_compressed=lambda root: outlined_coco(root, COMPRESSED),
    coco_runs=lambda root: outlined_coco(root, RUNS),
    coco_from_cvats_brush=lambda root: outlined_coco(root, RUNS, iscrowd=1, attributes=dict(occluded=False)),
)
TURNED = '<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes></object>'
BOXED = dict(
    coco_turned_in_cvat=lambda root: outlined_coco(root, [], bbox=[20, 8, 24, 32], attributes=dict(rotation=90.0)),
    voc_turned_in_cvat=lambda root: voc(root, xml('dog', (21, 9, 45, 41)).replace('</object>', TURNED)),
    voc_with_a_placeholder=lambda root: voc(root, xml('dog', (17, 13, 49, 37)).replace('</size>', '</size><object/>')),
    csv_of_tensorflow=lambda root: table(
        root, 'filename,width,height,class,xmin,ymin,xmax,ymax', '{},64,48,dog,16,12,48,36'
    ),
    csv_of_makesense=lambda root: table(
        root, 'label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name', 'dog,16,12,32,24,{}'
    ),
    csv_in_shares=lambda root: table(
        root, 'ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax', '{},dog,1,.25,.75,.25,.75'
    ),
    csv_with_the_boxs_size=lambda root: table(root, 'file,label,x1,y1,x2,y2,width,height', '{},dog,16,12,48,36,32,24'),
    csv_as_saved=lambda root: table(
        root, '\ufeffMy boxes;;\r\nClass;Image;X Min;Y Min;X Max;Y Max', '"dog"; {};16,0;12;48;36\r\n;;'
    ),
    yolo=yolo,
    yolo_as_saved=lambda root: yolo(root, '\ufeff1.0\t0,5  5e-1 0.5 0.5 \r\n\r\n'),
    yolo_numbered=lambda root: yolo(root, names=('data.yaml', 'names:\n  1: dog\n  0: no')),
    yolo_list=lambda root: yolo(root, names=('labels/classes.txt', '\ufeffcat\r\ndog\r\n')),
    yolo_darknet=lambda root: yolo(root, names=('obj.names', 'cat\ndog')),
    yolo_pose=lambda root: yolo(root, f'{YOLO_BOX} .5 .5 2', ('data.yaml', 'kpt_shape: [1, 3]\nnames: [cat, dog]')),
)


@pytest.mark.parametrize('name', [*OUTLINED, *BOXED])
def test_boxes(name, tmp_path):
    cfg, splits = init((OUTLINED | BOXED)[name](tmp_path / 'data'))
    found = [[(cfg.classes[box['bbox_label']], box['bbox']) for box in each['instances']] for each in entries(*splits)]
    assert found == [[('dog', BOX)]] * 8
    assert (cfg.classes.index('dog') == 1) == name.startswith('yolo')  # YOLO's numbers hold.


@pytest.mark.parametrize('name', OUTLINED)
def test_masks(name, tmp_path):
    cfg, splits = init(OUTLINED[name](tmp_path / 'data'), '--task', 'masks')
    assert cfg.classes[0] == 'background'
    assert np.array_equal(first_mask(splits), FILLED * cfg.classes.index('dog'))


def test_circles_the_order_of_painting_and_labelmes_void(tmp_path):
    shapes = [dog('polygon', CORNERS), dict(dog('circle', [[32, 24], [32, 30]]), label='__ignore__')]
    _, splits = init(labelme(tmp_path / 'data', *shapes), '--model', 'unet_narrow')
    assert (first_mask(splits) == 255).sum() == pytest.approx(np.pi * 36, rel=0.05)
    assert list(init(tmp_path / 'data')[0].classes) == ['dog']


def test_yolo_without_names_and_with_an_empty_image(tmp_path):
    root = yolo(tmp_path / 'data', names=None)
    put(root / 'labels/3.txt', '')
    cfg, splits = init(root)
    assert (list(cfg.classes), len(entries(*splits))) == (['class_1'], 8)
    assert list(init(root, '--classes', 'cat', 'dog')[0].classes) == ['cat', 'dog']


def test_difficult_boxes_are_ignored_and_crowds_get_cocos_metric(tmp_path):
    root = voc_folder(tmp_path / 'voc')
    put(root / 'Annotations/1.xml', xml('dog', difficult='1'))
    cfg, splits = init(root)
    assert sum(box['ignore_flag'] for each in entries(*splits) for box in each['instances']) == 1
    assert cfg.val_evaluator.type == 'VOCMetric'
    content = coco(NAMES)
    content['annotations'].append(dict(content['annotations'][0], id=99, iscrowd=1))
    put(coco_folder(tmp_path / 'coco') / 'annotations.json', json.dumps(content))
    assert init(tmp_path / 'coco')[0].val_evaluator.type == 'CocoMetric'


def test_two_coco_entries_of_one_image_are_joined_and_of_two_images_are_not(tmp_path):
    for name in NAMES:
        photo(tmp_path / 'data/dogs' / name)
    content = coco(NAMES * 2)
    for box in content['annotations'][8:]:
        box['bbox'] = [1, 1, 9, 9]
    put(tmp_path / 'data/a.json', json.dumps(content))
    assert [len(each['instances']) for each in entries(*init(tmp_path / 'data')[1])] == [2] * 8
    put(tmp_path / 'data/a.json', json.dumps(coco([f'{kind}/{name}' for kind in ('cats', 'dogs') for name in NAMES])))
    assert [len(each['instances']) for each in entries(*init(tmp_path / 'data')[1])] == [1] * 8
    put(tmp_path / 'data/a.json', json.dumps(coco([f'{kind}/{name}' for kind in ('cats', 'cows') for name in NAMES])))
    with pytest.raises(SystemExit, match=r'fit only one image.*cats/0\.jpg and cows/0\.jpg'):
        init(tmp_path / 'data')


def foreign(name, content):
    return lambda root: photo(root / '0.jpg') and put(root / name, content).parent


@pytest.mark.parametrize(
    ('make', 'options', 'message'),
    [
        (lambda root: yolo(root, '1 32 24 32 24'), [], r"numbers beyond 1, .*0\.txt \('1 32"),
        (lambda root: yolo(root, f'{YOLO_BOX} 0.93'), [], 'as a prediction has'),
        (lambda root: yolo(root, '2 .5 .5 .5 .5'), [], r'the class 2 has no name in .*data\.yaml'),
        (lambda root: put(yolo(root) / 'labels/3.txt', 'dog').parents[1], [], r'other things than numbers: .*3\.txt'),
        (lambda root: put(yolo(root) / 'classes.txt', 'dog\ncat').parent, [], 'list other classes'),
        (yolo, ['--task', 'masks'], 'has only a box'),
        (yolo, ['--format', 'voc'], 'no voc labels. Pass `--format yolo`'),
        (yolo, ['--task', 'masks', '--model', 'resnet'], 'does not fit --task masks'),
        (lambda root: labelme(root, dog('star', CORNERS)), [], r'0\.json \(a shape is a star'),
        (lambda root: labelme(root, dict(dog('polygon', CORNERS), label=None)), [], 'a shape has no label'),
        (lambda root: put(labelme(root, dog('polygon', CORNERS)) / '3.json', '').parent, [], r'be read: .*3\.json'),
        (lambda root: yolo(root, names=('data.yaml', 'names: [cat, ""]')), [], 'a class with no name'),
        (lambda root: yolo(root, names=('labelmap.txt', 'cat:0,0,0\ndog:1;2;3')), [], "'dog:1;2;3', which is not name"),
        (lambda root: outlined_coco(root, dict(RUNS, counts=[5])), ['--task', 'masks'], 'do not add up'),
        (foreign('a.xml', '<annotations><track/></annotations>'), [], 'CVAT for video'),
        (foreign('a.json', '[{"annotations": [{"result": [{"from_name": "label"}]}]}]'), [], 'Label Studio'),
        (foreign('a.csv', 'filename,class,x,y,w,h'), [], 'CSV with unclear titles'),
        (foreign('a.csv', '0.jpg,1,2,30,40,dog'), [], 'CSV without titles'),
        (foreign('a.csv', 'file,x1,y1,x2,y2,score\n0.jpg,1,2,30,40,0.9'), [], 'as a prediction has'),
        (foreign('0.txt', 'a dog on the left'), [], r'0\.txt is in no format'),
        (foreign('7.txt', '466 441 493 470 3'), [], r'text files of pixels .*7\.txt'),
        (foreign('0.txt', 'Car 0.00 0 -1.58 587 173 614 200 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59'), [], 'KITTI'),
        (lambda root: coco_folder(root, categories=('cat', None)), [], 'a category has no name'),
        (foreign('0.mat', ''), [], 'MATLAB'),
        (foreign('labels.zip', ''), [], 'Unpack it'),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_name(make, options, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        init(make(tmp_path / 'data'), *options)
    assert [path.name for path in tmp_path.iterdir()] == ['data']


def test_what_was_understood_is_printed_and_drawn(tmp_path, capsys):
    init(yolo(tmp_path / 'data', names=('classes.txt', '_cat\n$\\dog$ 犬')))
    printed = ' '.join(capsys.readouterr().out.split())
    assert 'Format: YOLO text, read as boxes Split: val and test drawn with seed 0 train: 6 images' in printed
    assert '| 1 | $\\dog$ 犬 | 6 | 1 | 1 |' in printed
    preview = np.asarray(Image.open(tmp_path / 'my_splits/preview.jpg')).astype(int)
    assert (np.ptp(preview, axis=2) > 60).sum() > 20 * MASK.shape[0]  # The photos are grey, and the boxes are not.
