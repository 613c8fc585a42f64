#!/usr/bin/env bash
# The comparisons behind docs/results.md. Each writes its rows to docs/results/DATASET_STUDY.csv.
# usage: study.sh bccd|camvid STUDY...
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python}
dataset=$1
# BCCD's runs are cheaper and noisier, so it gets more seeds.
case $dataset in
  bccd)
    config=configs/bccd/resnet stem=backbone.conv1 head=bbox_head more='3 4' last=34 extra=$(seq 13 19)
    grid='0.000125 0.00025 0.0005 0.001 0.002' quarter=0.0000625 top='' half=train_cfg.max_epochs=6
    long='train_cfg.max_epochs=36 train_cfg.val_interval=18'
    long_grid='0.000125 0.00025 0.0005 0.001 0.002' long_seeds='0 1' long_rate=0.001
    ;;
  camvid)
    config=configs/camvid/unet_short stem=backbone.encoder.0.0.convs.0 head=backbone.decoder more='' last=19 extra=''
    grid='0.05 0.1 0.2 0.4' quarter=0.05 top=0.04 half=train_cfg.max_iters=500
    long='train_cfg.max_iters=3000 train_cfg.val_interval=1500' long_grid='0.05 0.1 0.2' long_seeds=0 long_rate=0.1
    ;;
  *) echo "unknown data set: $dataset" >&2 && exit 2 ;;
esac
folder=work_dirs/study_$dataset
both=(--expand CK --expand CL)
# Choices are made on val with seeds below 10. Reports use test, and seeds from 10.
choose=(--plain-only --seeds 0)
report=(--split test --seeds 10 11 12)

compare() {
  "$python" tools/compare.py "$@" --jobs "${JOBS:-2}" --threads 1 --work-dir "$folder"
  cp "$folder/rows.csv" "docs/results/${dataset}_$study.csv"
}

for study in "${@:2}"; do
  case $study in
    grid) compare $config.py "${choose[@]}" 1 2 $more --lrs $grid ;;
    paper) compare $config.py --expand CK init=paper --expand CL init=paper "${report[@]}" 13 14 ;;
    main) compare $config.py "${both[@]}" --split test --seeds $(seq 10 $last) ;;
    quarter) compare $config.py "${both[@]}" "${report[@]}" $extra --lrs $quarter ;;
    adamw_grid) compare ${config}_adamw.py "${choose[@]}" --lrs 0.0025 0.005 0.01 0.02 $top ;;
    adamw) compare ${config}_adamw.py "${both[@]}" "${report[@]}" $extra ;;
    finetune)
      start=$folder/start/start.pth
      if [ ! -e "$start" ]; then
        "$python" tools/train.py $config.py --work-dir "$folder/start" --cfg-options randomness.seed=0
        cp "$(cat "$folder/start/last_checkpoint")" "$start"
      fi
      compare $config.py "${both[@]}" "${report[@]}" --lrs $quarter --cfg-options load_from="$start" $half
      ;;
    rate)
      compare $config.py --expand CL r=1 --expand CL r=2 --expand CL r=4 --expand CL r=8 \
        --expand CK r=3 --expand CK r=4 --expand CK r=8 "${report[@]}"
      ;;
    layers)
      compare $config.py --expand CK --expand CK exclude=$stem --expand CK exclude=$head --expand CK min_kernel=1 \
        --seeds 0 1 2 $more
      ;;
    depthwise_grid) compare configs/bccd/depthwise.py "${choose[@]}" 1 --lrs 0.000125 0.00025 0.0005 0.001 ;;
    depthwise) compare configs/bccd/depthwise.py "${both[@]}" --expand CK 'exclude=*.depthwise_conv' --seeds 2 3 4 5 6 ;;
    long_grid) compare $config.py --plain-only --seeds $long_seeds --lrs $long_grid --cfg-options $long ;;
    long) compare $config.py "${both[@]}" "${report[@]}" --lrs $long_rate --cfg-options $long ;;
    no_norm_grid) compare configs/bccd/yolo_lite.py "${choose[@]}" --lrs 0.000125 0.00025 0.0005 0.001 ;;
    no_norm) compare configs/bccd/yolo_lite.py "${both[@]}" "${report[@]}" --lrs 0.000125 0.00025 ;;
    controls)
      compare $config.py --expand CK init=paper --expand CK init=paper merge_at_start=True \
        --expand CK r=0.5 init=paper "${report[@]}"
      ;;
    corrupt) compare $config.py --expand CK --corrupt 0.3 "${report[@]}" ;;
    distill)
      compare $config.py --expand CK --variant distilled ${config}_distill.py --variant both ${config}_distill_ck.py \
        "${report[@]}"
      ;;
    *) echo "unknown study: $study" >&2 && exit 2 ;;
  esac
done
