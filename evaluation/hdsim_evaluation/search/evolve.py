from hdsim_evaluation.search.space import RandomSearch


class Evolution(RandomSearch):
    pass
