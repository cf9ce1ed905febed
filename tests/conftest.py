import gc

from hdsim.process.start_up import ease_collection

ease_collection()


def pytest_collection_finish():
    gc.freeze()  # what the test modules have imported need never be walked again
