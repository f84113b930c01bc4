"""The tours of `watchbill demo`, and the simulated scheduler and agents that they use."""

from controllers.workreplicaset.demo import canary, typo

TOURS = [canary.TOUR, typo.TOUR]
