#!/usr/bin/env bash
# The comparisons behind docs/evidence. Each writes its table to work_dirs/study/CONFIG.
# usage: study.sh CONFIG STUDY [arguments of compare.py], such as: study.sh voc_small/resnet sgd --seeds 0 1 2
set -euo pipefail
cd "$(dirname "$0")/.."

name=$1 study=$2 folder=work_dirs/study/$1
config=configs/$name.py
optimizer() { echo optim_wrapper.optimizer.{_delete_=True,type="$1",lr=0.01,weight_decay=0.05}; }

case $study in
  sgd) options=(--expand CK) ;;
  cl) options=(--expand CL) ;;
  adamw) options=(--expand CK --cfg-options $(optimizer AdamW) optim_wrapper.optimizer.foreach=True) ;;
  muon) options=(--expand CK --cfg-options $(optimizer benchmarks.muon.Muon)) ;;
  decay) options=(--plain-only --cfg-options default_hooks.plain_decay.type=benchmarks.plain_decay.PlainDecay) ;;
  ablation)
    only=default_hooks.only_parts
    options=(--expand CK --cfg-options $only.type=benchmarks.ablation.OnlyParts "$only.parts=[${PARTS:?name the parts to keep}]")
    ;;
  finetune)
    "${PYTHON:-python}" tools/train.py "configs/${name}_ck.py" --work-dir "$folder/start" --cfg-options randomness.seed=0
    options=(--expand CK --cfg-options load_from="$folder/start/final_merged.pth" train_cfg.max_epochs=6)
    ;;
  controls)
    options=(--expand CK init=paper --expand CK init=paper merge_at_start=True --expand CK r=0.5 init=paper)
    ;;
  paper) options=(--expand CL init=paper --expand CK init=paper) ;;
  distill)
    taught=benchmarks/configs/${name}_distill
    "${PYTHON:-python}" tools/train.py "configs/${name%_short}_ck.py" --work-dir "$folder/teacher" --cfg-options randomness.seed=0
    options=(--expand CK --variant distilled "$taught.py" --variant 'distilled, CK' "${taught}_ck.py")
    ;;
  *) echo "unknown study: $study" >&2 && exit 2 ;;
esac
"${PYTHON:-python}" tools/compare.py "$config" "${@:3}" --threads 1 --work-dir "$folder" "${options[@]}"
