"""Inject faults from Python tests, and fail them with Brownout's verdict."""

from brownout._cluster import LocalCluster
from brownout._connection import BrownoutError
from brownout._fault import Fault, NotPassed
from brownout._server import Brownout
from brownout._subject import Subject
from brownout._target import Target

__all__ = ["Brownout", "BrownoutError", "Fault", "LocalCluster", "NotPassed", "Subject", "Target"]
