"""A worker that needs no process, for tests that run many small campaigns."""

from hdsim_evaluation.executors.executor import Worker
from hdsim_sim.user_stack import close_stack


class WorkerInThisProcess(Worker):
    """To start a real one takes seconds for each campaign. tests/evaluation/campaign has those."""

    shares_disk = True

    def call(self, function, *args):
        return function(*args)

    def close(self):
        close_stack()

    def interrupt(self):
        pass

    start = renew = close
