"""A certifier's plans on one network, with both executors for each."""

from functools import lru_cache

import numpy as np

from flowcert_engine.plan.plan import Plan
from flowcert_engine.plan.subproblems import Objectives
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.executors.equations import equations_of
from flowcert_engine.runtime.executors.fast import Fast
from flowcert_engine.runtime.executors.rigorous import Rigorous
from flowcert_engine.runtime.executors.stages import Stages
from flowcert_engine.runtime.planner import Planner


class Executors:
    """For an analyzer that `has_plans`."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.network, self.planner = analyzer.network, Planner(analyzer)
        self._stages = Stages(analyzer.network)
        self.rigorous = lru_cache(2)(lambda plan: Rigorous(plan, analyzer.affine_forms))

    @np.errstate(all="ignore")  # A weight that overflows float32 spoils only the proposals.
    def fast(self, plan: Plan, objectives: Objectives) -> Fast:
        stages = self._stages.of(plan)
        cells = self._stages.neurons(objectives.layers, objectives.neurons, stages)
        return Fast(plan, stages, objectives, cells, equations_of(objectives, cells))
