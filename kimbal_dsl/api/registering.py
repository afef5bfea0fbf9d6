"""`kim.register`."""

from kimbal_dsl.methods.estimators.registration import register as register
