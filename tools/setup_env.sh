#!/usr/bin/env bash
# Build the whole environment in FOLDER, from conda-forge's binaries or with pip alone.
# usage: setup_env.sh FOLDER [auto|pip]
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$1
case $folder in /*) ;; *) folder=$PWD/$folder ;; esac
case ${2:-auto} in
  auto) conda=$(command -v micromamba || command -v mamba || command -v conda || true) ;;
  pip) conda= ;;
  *) echo "The stack must be auto or pip; got $2." >&2 && exit 2 ;;
esac

# The stamp is written last and describes this script, so an interrupted, moved or outdated set-up starts again.
stamp=$folder/.expand_mm_ready
recipe="$(cat tools/setup_env.sh tools/hide_gpus.py pyproject.toml setup.py | cksum) $folder"
if [ "$(cat "$stamp" 2>/dev/null)" = "$recipe" ]; then
  exit 0
fi
claim=$folder.expand_mm
if [ -e "$folder" ] && [ ! -e "$claim" ]; then
  echo "$folder exists and this script did not make it. Move it away, or install into it as the README says." >&2
  exit 1
fi
python=${PYTHON:-python3}
if [ -z "$conda" ]; then
  version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  case $version in
    3.10 | 3.11) ;;
    *)
      echo "The pip set-up needs Python 3.10 or 3.11, and $python is $version. Name another in PYTHON, or install micromamba." >&2
      exit 1
      ;;
  esac
  if ! command -v "${CXX:-c++}" > /dev/null; then
    echo "The pip set-up compiles mmcv, and finds no ${CXX:-c++}. Install a C++ compiler, or micromamba." >&2
    exit 1
  fi
fi
touch "$claim"
rm -rf "$folder"

pip=("$folder/bin/python" -m pip install --quiet)
pins=('setuptools<80')
onnx=onnx
if [ -n "$conda" ]; then
  echo "Installing prebuilt torch and mmcv from conda-forge with $(basename "$conda"): about two minutes."
  pins+=('numpy<2')
  onnx=onnx==1.17.0
  "$conda" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
    python=3.10 'mmcv=2.1.0=cpu*' 'pytorch=2.1.*=cpu*' 'torchvision=0.16.*=cpu*' mmengine=0.10.7 pip "${pins[@]}"
  "${pip[@]}" "${pins[@]}" opencv-python-headless mmpretrain==1.2.0
else
  echo "Building mmcv from source with pip: about 15 minutes of processor time."
  "$python" -m venv "$folder"
  pins+=(torch==2.13.0)  # timm brings torchvision, whose newest release would bring another torch.
  "${pip[@]}" "${pins[@]}" ninja wheel mmengine==0.10.7
  "$folder/bin/python" tools/hide_gpus.py
  # A cached wheel may have been built against another torch. Debug information only slows the build.
  flags='-O2 -g0 -DNDEBUG'
  PATH=$folder/bin:$PATH CFLAGS=${CFLAGS:-$flags} CXXFLAGS=${CXXFLAGS:-$flags} \
    "${pip[@]}" "${pins[@]}" --no-build-isolation --no-cache-dir mmcv==2.1.0
  # mmengine asks for the OpenCV that needs a desktop's libraries.
  "$folder/bin/python" -m pip uninstall --quiet --yes opencv-python
  "${pip[@]}" "${pins[@]}" opencv-python-headless
fi
"${pip[@]}" "${pins[@]}" mmdet==3.3.0 mmsegmentation==1.2.2 pycocotools ftfy regex \
  "$onnx" 'onnxruntime==1.23.*' 'timm==1.0.*' openvino \
  pytest pytest-xdist hypothesis ruff==0.17.8 mypy==2.5.0
"${pip[@]}" --no-deps --no-build-isolation --editable .
"$folder/bin/python" -c 'import mmcv.ops, mmdet.models, mmseg.models, expand_mm'
echo "$recipe" > "$stamp"
