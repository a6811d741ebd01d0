"""Puts the `brownout` program in the wheel, where scripts/release names one. Otherwise the wheel is pure Python."""

import os
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CarryProgram(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if program := os.environ.get("BROWNOUT_WHEEL_PROGRAM"):
            build_data["shared_scripts"] = {program: "brownout"}
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-{os.environ['BROWNOUT_WHEEL_PLATFORM']}"
