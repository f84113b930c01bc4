"""The tours that `watchbill demo` plays for this controller."""

from controllers.deviceplugin.demo.tour import gpu_rollout

TOURS = [gpu_rollout]
