from pathlib import Path

HEAD_FILE = Path(__file__).parent / "data" / "head.npz"


def read_labels(text, encoders): ...
