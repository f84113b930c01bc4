"""The tours that `watchbill demo` plays for Placements."""

from controllers.placement.demo.silence import silence

TOURS = [silence]
