"""The parts of the command that other commands are built from, such as `gdpnet`."""

from pointmetrics.cli._evaluate import _process_group as process_group
from pointmetrics.cli._options import _device as device_name
from pointmetrics.cli._options import choose_device, comma_list, positive_count, whole_number
from pointmetrics.cli._output import notes_on_stderr, print_json, print_table, printable

__all__ = [
    "choose_device",
    "comma_list",
    "device_name",
    "notes_on_stderr",
    "positive_count",
    "print_json",
    "print_table",
    "printable",
    "process_group",
    "whole_number",
]
