"""The package list, which takes in ``configs`` so that the demo runs from a wheel. The rest is in pyproject.toml."""

from setuptools import find_namespace_packages, find_packages, setup

configs = [f'expand_mm.configs.{name}' for name in find_namespace_packages('configs', exclude=['*__pycache__'])]
setup(
    packages=[*find_packages(include=['expand_mm*']), 'expand_mm.configs', *configs],
    package_data={'expand_mm.review': ['page.html']},
    package_dir={'expand_mm': 'expand_mm', 'expand_mm.configs': 'configs'},
)
