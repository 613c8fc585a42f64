"""Keeping a run from labels that ``init`` stored before the folder changed."""

from __future__ import annotations

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...data.findings import Findings
from ...data.manifest import check_unchanged


class RequireCurrentLabels(Hook):
    """It also serves the stock scripts, which run no check."""

    def before_run(self, runner: Runner) -> None:
        findings = Findings()
        check_unchanged(runner.cfg, findings)
        findings.raise_faults()
        for remark in findings.remarks():
            runner.logger.warning(remark)
