"""Planted bugs, by which searches are measured: `--stack hdsim_validation.planted:Faulty --stack-arg bugs=NAME`."""

from hdsim_validation.planted.faulty import Faulty

__all__ = ["Faulty"]
